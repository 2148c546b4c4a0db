//! Runs the cases of a [`Plan`], checks them against their references, times them, and records what it saw.
//!
//! A [`Workload`] lists its [`Case`]s, and loads a [`Problem`] that sets up a [`Trial`] of each. The
//! [`Runner`] only observes; `rankproof-verdict` judges. The `bench` feature times the same cases with
//! criterion.

#[cfg(feature = "bench")]
pub mod bench;
mod case;
mod ceiling;
mod dgemm;
mod entry;
mod evidence;
mod examination;
mod fault;
mod groups;
mod hardware;
mod input;
pub mod machine;
mod placement;
mod plan;
mod probe;
pub mod probes;
mod reference_sum;
mod runner;
pub mod selftest;
mod workload;

pub use case::{Case, Length, Operands, Remarks, Trial, Unsupported, Work};
pub use evidence::Evidence;
pub use fault::{Fault, FaultKind, Injection};
pub use hardware::HardwareTest;
pub use input::{BadInput, InputArray};
pub use placement::{Placement, Share};
pub use plan::Plan;
pub use probe::{Context, Probe};
pub use rankproof_gpu::Library;
pub use rankproof_hardware::memory::Plan as MemoryPlan;
pub use rankproof_report::{Backend, Limit, SameBits};
pub use reference_sum::ReferenceSum;
pub use runner::{Event, Runner, Settings};
pub use workload::{Output, Problem, Size, Workload, Workloads, get_or_try};
