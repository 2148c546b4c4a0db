//! The potential at the centre of a Gaussian bunch, on a mesh that grows with the bunch.
//!
//! `mpiexec -n 3 expanding_bunch` runs on the CPU; with `--gpu`, on each rank's cudarc stream.

use std::f64::consts::PI;

use anyhow::Result;
use rankproof_poisson::cudarc::driver::CudaContext;
use rankproof_poisson::{Cpu, Cuda, Device, Group, Mesh, Slabs, Solver, mpi};

/// An odd number, so that a cell lies at the centre.
const SIDE: usize = 49;
const CELLS_PER_SIGMA: f64 = 4.0;
const SIGMAS: [f64; 3] = [1e-3, 2e-3, 5e-3];

fn main() -> Result<()> {
    // The application owns MPI, the partition, the device and the memory.
    let universe = mpi::initialize().expect("MPI starts once");
    let group = Group::new(&universe.world());
    let own = SIDE * group.rank() / group.size()..SIDE * (group.rank() + 1) / group.size();
    let mesh = Mesh::new([SIDE; 3], [1.0; 3])?;

    if std::env::args().any(|argument| argument == "--gpu") {
        let stream = CudaContext::new(0)?.default_stream();
        let device = Device::new(stream.clone())?;
        let mut solver = Slabs::new(&group, &Cuda::new(&device)?, mesh, own.clone())?;
        follow_bunch(own, |spacing, charge| {
            let (charge, mut potential) = (stream.clone_htod(charge)?, stream.alloc_zeros(charge.len())?);
            solver.rebuild(spacing)?;
            solver.solve(&device.view(&charge), &mut device.view_mut(&mut potential))?;
            Ok(stream.clone_dtoh(&potential)?)
        })
    } else {
        let mut solver = Slabs::new(&group, &Cpu, mesh, own.clone())?;
        follow_bunch(own, |spacing, charge| {
            let mut potential = vec![0.0; charge.len()];
            solver.rebuild(spacing)?;
            solver.solve(charge, &mut potential)?;
            Ok(potential)
        })
    }
}

fn follow_bunch(
    own: std::ops::Range<usize>,
    mut solve: impl FnMut([f64; 3], &[f64]) -> Result<Vec<f64>>,
) -> Result<()> {
    let cells = own.start * SIDE * SIDE..own.end * SIDE * SIDE;
    let centre = SIDE.pow(3) / 2;
    for sigma in SIGMAS {
        let density = |cell: usize| {
            let offsets = [cell / SIDE / SIDE, cell / SIDE % SIDE, cell % SIDE].map(|index| index.abs_diff(SIDE / 2));
            let squared: f64 = offsets.iter().map(|&offset| (offset as f64 / CELLS_PER_SIGMA).powi(2)).sum();
            (-squared / 2.0).exp() / (2.0 * PI * sigma * sigma).powf(1.5)
        };
        let potential = solve([sigma / CELLS_PER_SIGMA; 3], &cells.clone().map(density).collect::<Vec<_>>())?;
        if cells.contains(&centre) {
            let (found, exact) = (potential[centre - cells.start], (2.0 / PI).sqrt() / (4.0 * PI * sigma));
            println!("σ = {sigma}: φ = {found:.3}; for a smooth bunch it is {exact:.3}");
            anyhow::ensure!((found / exact - 1.0).abs() < 0.01, "the potential is off");
        }
    }
    Ok(())
}
