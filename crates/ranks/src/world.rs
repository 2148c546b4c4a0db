use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::path::PathBuf;

use mpi::environment::Universe;

use crate::Group;
use crate::deadline::in_mpi;

/// The MPI job that a program has joined. Libraries take a [`Group`] instead.
///
/// Dropping it does not end MPI: that would wait for the other ranks, even in a panic.
pub struct World {
    universe: ManuallyDrop<Universe>,
    group: Group,
}

impl World {
    /// Starts MPI, which a process can do once. Only the calling thread may use it.
    pub fn join() -> Self {
        let (universe, _) =
            in_mpi(|| mpi::initialize_with_threading(mpi::Threading::Funneled)).expect("MPI starts only once");
        let world = universe.world();
        Self { group: Group::new(&world), universe: ManuallyDrop::new(universe) }
    }

    /// All ranks.
    pub fn group(&self) -> &Group {
        &self.group
    }

    /// Ends MPI. Collective.
    pub fn finalize(self) {
        let Self { universe, group } = self;
        drop(group);
        in_mpi(|| drop(ManuallyDrop::into_inner(universe)));
    }

    /// The first line of the MPI library's description of itself. MPI need not have started.
    pub fn library() -> String {
        let description = mpi::environment::library_version().unwrap_or_default();
        let name = description.split(['\n', ',', '\0']).next().unwrap_or_default();
        name.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// The file of the MPI library, if it is a shared one.
    pub fn library_path() -> Option<PathBuf> {
        // SAFETY: the symbol is only looked up.
        rankproof_numerics::library_file(unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"MPI_Init".as_ptr()) })
    }

    /// Whether MPI takes device addresses, if it can say. Open MPI and MPICH can, once started.
    pub fn is_cuda_aware() -> Option<bool> {
        // SAFETY: both declare `int MPIX_Query_cuda_support(void)`, and Open MPI `bool opal_cuda_support`.
        unsafe {
            let symbol = libc::dlsym(libc::RTLD_DEFAULT, c"MPIX_Query_cuda_support".as_ptr());
            let query = std::mem::transmute::<*mut c_void, Option<extern "C" fn() -> c_int>>(symbol)?;
            // Open MPI 4 answers for its build, even where a site has turned the support off.
            let is_turned_on = libc::dlsym(libc::RTLD_DEFAULT, c"opal_cuda_support".as_ptr()).cast::<bool>().as_ref();
            Some(query() != 0 && is_turned_on != Some(&false))
        }
    }
}
