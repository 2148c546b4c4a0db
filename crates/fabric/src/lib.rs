//! Tests what lies between the ranks: their links through MPI, copies from GPU to GPU, NCCL's collectives,
//! and the hosts' InfiniBand ports. Each test is a [`Probe`](rankproof_harness::Probe), and only observes.

mod links;
mod nccl;
mod pairs;
mod peers;
mod ports;
pub mod schedule;

pub use links::Links;
pub use nccl::{Nccl, SOURCE, find_nccl, search};
pub use peers::Peers;
pub use ports::Ports;
