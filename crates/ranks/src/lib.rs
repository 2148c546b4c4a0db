//! What rankproof's workloads need from MPI.
//!
//! A [`Group`] is a duplicate of the caller's communicator, a [`Partition`] says which rank owns
//! which indices, and an [`Exchange`] moves data between the ranks' host or device memories. That is
//! all a library uses. A program also needs [`World`], [`launch`], [`placement`] and [`deadline`].

pub mod deadline;
mod exchange;
mod group;
pub mod launch;
mod messages;
mod partition;
pub mod placement;
mod private_network;
mod tally;
mod world;

pub use exchange::{Exchange, Tampering, Transport};
pub use group::{Group, PeerFailed, Reduction};
pub use mpi;
pub use partition::Partition;
pub use tally::{Tallier, Tally};
pub use world::World;
