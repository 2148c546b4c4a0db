//! Every reduction at sizes from the launch's limit to the memory's, and sums of widely spread values.
//! A given input is a grid, such as `50x60x70`.

use anyhow::Result;
use rankproof_harness::{Backend, Workloads, bench};
use rankproof_reduce::cases::{Fields, Pass, Reduce};
use rankproof_reduce::{Kind, Reduction};

fn usual(backend: Backend) -> Workloads {
    // The largest grid on the CPU has 2²⁶ cells.
    let (sides, largest): (&[usize], _) = match backend {
        _ if bench::is_trial_run() => (&[5], [16; 3]),
        Backend::Cpu => (&[32, 128], [256, 512, 512]),
        Backend::Cuda | Backend::Vendor => (&[32, 128, 256], [512; 3]),
    };
    let fields = |shape, decades| Fields::spread(shape, decades).expect("these grids are valid");
    let shapes = sides.iter().map(|&side| [side; 3]).chain([largest]);
    let sum = Pass::One(Reduction::Scalar(Kind::Sum));
    let spread = [12, 60].map(|decades| Reduce { fields: fields(largest, decades), passes: vec![sum] });
    shapes.map(|shape| Reduce::everything(fields(shape, 0))).chain(spread).map(|reduce| Box::new(reduce) as _).collect()
}

fn given(input: &str) -> Result<Workloads> {
    Ok(vec![Box::new(Reduce::everything(Fields::generated(bench::lengths(input)?)?))])
}

fn main() -> Result<()> {
    bench::main(usual, given)
}
