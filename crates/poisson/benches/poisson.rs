//! Solves on every backend, with the data already in its memory. `RANKPROOF_GRIDS` lists other grids,
//! such as `80x80x80,50x60x70`.

use rankproof_harness::{Backend, Workload, bench};
use rankproof_poisson::cases::Poisson;

const GRIDS: [[usize; 3]; 7] = [[16, 32, 32], [64; 3], [97, 131, 61], [100, 120, 140], [128; 3], [192; 3], [256; 3]];

fn parse(grid: &str) -> [usize; 3] {
    let cells: Vec<usize> = grid.split('x').map(|cells| cells.parse().expect("a grid is like 16x32x32")).collect();
    cells.try_into().expect("a grid has three axes")
}

fn workloads(_: Backend) -> Vec<Box<dyn Workload>> {
    let (cached, rebuilt): (Vec<_>, Vec<_>) = match std::env::var("RANKPROOF_GRIDS") {
        Ok(list) => list.split(',').map(|grid| (parse(grid), parse(grid))).unzip(),
        Err(_) if bench::is_trial_run() => (vec![GRIDS[0]], vec![GRIDS[0]]),
        Err(_) => (GRIDS.into(), vec![GRIDS[0], [128; 3]]),
    };
    let rebuilding = rebuilt.into_iter().map(|shape| Poisson { rebuild_green: true, ..Poisson::generated(shape) });
    cached.into_iter().map(Poisson::generated).chain(rebuilding).map(|poisson| Box::new(poisson) as _).collect()
}

fn main() -> anyhow::Result<()> {
    bench::main(workloads)
}
