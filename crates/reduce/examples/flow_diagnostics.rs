//! The diagnostics that a flow solver prints at each step, for a Taylor–Green vortex cut into slabs.
//!
//! `mpiexec -n 3 flow_diagnostics` runs on the CPU; with `--gpu`, on each rank's cudarc stream. The
//! output is the same to the last digit, on any number of ranks.

use std::f64::consts::TAU;

use anyhow::Result;
use rankproof_reduce::cudarc::driver::CudaContext;
use rankproof_reduce::{Block, Cpu, Cuda, Device, Grid, Group, Kind, Reduction, mpi};

const SIDE: usize = 48;
const GHOSTS: usize = 2;

fn main() -> Result<()> {
    // The application owns MPI, the partition, the device and the memory.
    let universe = mpi::initialize().expect("MPI starts once");
    let group = Group::new(&universe.world());
    let planes = SIDE * group.rank() / group.size()..SIDE * (group.rank() + 1) / group.size();
    let block = Block::ghosted([planes.len(), SIDE, SIDE], GHOSTS)?;
    let [u, v, w] = [0, 1, 2].map(|component| velocity(component, planes.start, planes.len()));

    let results = if std::env::args().any(|argument| argument == "--gpu") {
        let stream = CudaContext::new(0)?.default_stream();
        let (u, v, w) = (stream.clone_htod(&u)?, stream.clone_htod(&v)?, stream.clone_htod(&w)?);
        let device = Device::new(stream)?;
        Grid::new(&group, &Cuda::new(&device)?, block)?.all([&device.view(&u), &device.view(&v), &device.view(&w)])?
    } else {
        Grid::new(&group, &Cpu, block)?.all([&u, &v, &w])?
    };
    if group.is_root() {
        Reduction::ALL.iter().for_each(|&reduction| println!("{reduction} = {:?}", results[reduction]));
    }
    anyhow::ensure!((results[Reduction::Vector(Kind::Rms)] - 0.5).abs() < 1e-14, "the rms speed should be 1/2");
    Ok(())
}

/// One component on so many planes from `first_plane` on, with its ghost cells.
fn velocity(component: usize, first_plane: usize, planes: usize) -> Vec<f64> {
    let padded = SIDE + 2 * GHOSTS;
    let angle = |index: usize| (index as f64 - GHOSTS as f64) * TAU / SIDE as f64;
    let at = |cell: usize| {
        let [x, y, z] = [first_plane + cell / padded / padded, cell / padded % padded, cell % padded].map(angle);
        [x.sin() * y.cos() * z.cos(), -x.cos() * y.sin() * z.cos(), 0.0][component]
    };
    (0..(planes + 2 * GHOSTS) * padded * padded).map(at).collect()
}
