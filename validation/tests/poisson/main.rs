//! The Poisson workload, as a library and as a command.

mod command;
mod green;
mod solves;
mod suite;

use std::sync::RwLock;

use rankproof_poisson::{Mesh, solver_source};

/// The test that measures free device memory must have the GPU to itself.
static GPU: RwLock<()> = RwLock::new(());

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_compiles_every_kernel() {
    // Small planes; and three stages, odd radices and lines that overflow shared memory.
    let solvers = [[1, 6, 20], [7, 15, 1000]].map(|shape| solver_source(Mesh::new(shape, [1.0; 3]).unwrap(), 1 << 16));
    rankproof_validation::assert_compile(&rankproof_poisson::SOURCES);
    rankproof_validation::assert_compile(&solvers);
}
