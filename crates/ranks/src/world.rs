use std::mem::ManuallyDrop;
use std::time::{Duration, Instant};

use mpi::environment::Universe;
use mpi::traits::*;

use crate::Group;
use crate::deadline::in_mpi;

/// The MPI job that a program has joined. Libraries take a [`Group`] instead.
///
/// Dropping it does not end MPI: that would wait for the other ranks, even in a panic.
pub struct World {
    universe: ManuallyDrop<Universe>,
    group: Group,
    /// Ranks meet here after an error, where no other message is pending.
    rescue: Group,
}

impl World {
    /// Starts MPI, which a process can do once. Only the calling thread may use it.
    pub fn join() -> Self {
        let (universe, _) =
            in_mpi(|| mpi::initialize_with_threading(mpi::Threading::Funneled)).expect("MPI starts only once");
        let world = universe.world();
        Self { group: Group::new(&world), rescue: Group::new(&world), universe: ManuallyDrop::new(universe) }
    }

    /// All ranks.
    pub fn group(&self) -> &Group {
        &self.group
    }

    /// After an error: a group of all ranks, if all of them call this within `patience`.
    pub fn regroup(&self, patience: Duration) -> Option<&Group> {
        let start = Instant::now();
        let mut arrival = self.rescue.communicator().immediate_barrier();
        while let Err(pending) = arrival.test() {
            if start.elapsed() > patience {
                // A collective request cannot be cancelled, and dropping it panics.
                std::mem::forget(pending);
                return None;
            }
            arrival = pending;
            std::thread::sleep(Duration::from_millis(1));
        }
        Some(&self.rescue)
    }

    /// Ends MPI. Collective.
    pub fn finalize(self) {
        let Self { universe, group, rescue } = self;
        drop((group, rescue));
        in_mpi(|| drop(ManuallyDrop::into_inner(universe)));
    }

    /// The first line of the MPI library's description of itself. MPI need not have started.
    pub fn library() -> String {
        let description = mpi::environment::library_version().unwrap_or_default();
        let name = description.split(['\n', ',', '\0']).next().unwrap_or_default();
        name.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// The name of this rank's host. MPI must have started.
    pub fn host() -> String {
        mpi::environment::processor_name().unwrap_or_else(|name| String::from_utf8_lossy(name.as_bytes()).into_owned())
    }
}
