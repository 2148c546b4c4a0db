//! A step of a GW calculation: rotates three-centre integrals, then sums them into a polarisability.
//!
//! `mpiexec -n 2 screening` runs on the CPU; with `--gpu`, on a GPU and the CPU together.

use anyhow::Result;
use rankproof_transform::cudarc::driver::CudaContext;
use rankproof_transform::{Device, Gram, Group, Matrix, Product, Workers, mpi};
use rayon::prelude::*;

const LEVELS: usize = 24;
const BANDS: usize = 50;
const BASIS: usize = 120;

fn main() -> Result<()> {
    // The application owns MPI, the dealing of the levels, the devices and the threads.
    let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Funneled).expect("MPI starts once");
    let group = Group::new(&universe.world());
    let levels: Vec<usize> = (group.rank()..LEVELS).step_by(group.size()).collect();
    let mut devices = Vec::new();
    if std::env::args().any(|argument| argument == "--gpu") {
        devices.push(Device::new(CudaContext::new(0)?.default_stream())?);
    }
    let workers = Workers::Hybrid(&devices);

    // A whole batch, in place. The operator is a reflection, so it keeps the length of each row.
    let mut batch: Vec<f64> = levels.iter().flat_map(|&level| integrals(level)).collect();
    let reflect = |index| f64::from(index / BASIS == index % BASIS) - 2.0 / BASIS as f64;
    let reflection: Vec<f64> = (0..BASIS * BASIS).map(reflect).collect();
    Product::right(workers, [BANDS, BASIS], Matrix::new([BASIS, BASIS], &reflection)?)?.apply_in_place(&mut batch)?;

    // Single items, from the application's own loop.
    let mut gram = Gram::new(workers, [BANDS, BASIS])?;
    batch.par_chunks(BANDS * BASIS).zip(&levels).try_for_each(|(item, &level)| gram.add_one(item, &weights(level)))?;
    let mut s = vec![0.0; BASIS * BASIS];
    gram.sum(&group, &mut s)?;

    let trace: f64 = s.iter().step_by(BASIS + 1).sum();
    let expected: f64 = (0..LEVELS).map(trace_without_reflection).sum();
    if group.is_root() {
        println!("the trace is {trace}, and {expected} without the reflection");
        gram.shares().for_each(|(worker, items)| println!("{worker} of rank 0 added {items} items"));
    }
    anyhow::ensure!((trace / expected - 1.0).abs() < 1e-12, "the reflection changed the trace");
    Ok(())
}

fn integrals(level: usize) -> Vec<f64> {
    (0..BANDS * BASIS).map(|index| ((level + 1) as f64 * index as f64).sin()).collect()
}

fn weights(level: usize) -> [f64; BANDS] {
    std::array::from_fn(|band| 1.0 / (band as f64 - level as f64 + 0.5))
}

fn trace_without_reflection(level: usize) -> f64 {
    let squared_length = |row: &[f64]| row.iter().map(|value| value * value).sum::<f64>();
    integrals(level).chunks(BASIS).zip(weights(level)).map(|(row, weight)| weight * squared_length(row)).sum()
}
