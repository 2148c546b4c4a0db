//! The sparse workload, as a library and as a command.

mod collection;
mod command;
mod exchange;
mod market;
mod packed;
mod products;
mod suite;
mod vectors;

use rankproof_numerics::Memory;
use rankproof_ranks::Group;
use rankproof_sparse::{Csr, Error, Format, Kernels, Matrix};

/// All of y on every rank, from this rank's rows and its block of x.
fn multiply<K: Kernels>(group: &Group, kernels: &K, rows: &Csr, x: &[f64], format: Format) -> Result<Vec<f64>, Error> {
    let memory = kernels.memory();
    let mut matrix = Matrix::new(group, kernels, rows, x.len(), format)?;
    let (x, mut y) = (memory.upload(x)?, memory.zeros(rows.row_count())?);
    // On a GPU, a second product goes the other way.
    for _ in 0..=rows.column_count() % 2 {
        memory.fill(&mut y, f64::NAN)?;
        matrix.multiply(&x, &mut y)?;
    }
    Ok(group.all_gather(&memory.download(&y)?).concat())
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_compiles_every_kernel() {
    rankproof_validation::assert_compile(&rankproof_sparse::sources());
    rankproof_validation::assert_compile(&[rankproof_gpu::SOURCE]);
}
