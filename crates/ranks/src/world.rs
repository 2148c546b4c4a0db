use std::mem::ManuallyDrop;
use std::time::Duration;

use mpi::environment::Universe;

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
        self.rescue.idle_until_all_arrive(patience).then_some(&self.rescue)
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
