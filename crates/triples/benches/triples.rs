//! The whole evaluation at Nv = 10·No and in between, and the products alone at one size.
//! A given input is No, Nv and the number of triples, such as `20x90x4096`.

use anyhow::Result;
use rankproof_harness::{Backend, Workloads, bench};
use rankproof_triples::cases::Benchmark;
use rankproof_triples::{Shape, Terms};

const WITH_PRODUCTS: usize = 40;

/// Enough for 50 ms or more on a large GPU, so that criterion's ten samples time half a second.
fn triples(shape: Shape, backend: Backend) -> usize {
    const GPU_FLOPS: u64 = 3 << 40;
    const CPU_FLOPS: u64 = 1 << 33;
    // `vendor` is bound by its launches.
    const VENDOR_TRIPLES: usize = 512;
    let whole_tiles =
        |flops: u64| (flops.div_ceil(Terms::Both.flops(shape)) as usize).next_multiple_of(shape.tile_edge().pow(3));
    match backend {
        _ if bench::is_trial_run() => 20,
        Backend::Cuda => whole_tiles(GPU_FLOPS),
        Backend::Vendor => whole_tiles(GPU_FLOPS).min(VENDOR_TRIPLES),
        // Two ranks need a tile each.
        Backend::Cpu => whole_tiles(CPU_FLOPS).next_multiple_of(2 * shape.tile_edge().pow(3)),
    }
}

fn usual(backend: Backend) -> Workloads {
    let shapes: &[_] = match backend {
        _ if bench::is_trial_run() => &[(WITH_PRODUCTS, 3), (5, 19)],
        Backend::Cpu => &[(10, 100), (20, 90)],
        _ => &[(10, 100), (20, 200), (21, 243), (WITH_PRODUCTS, 400), (64, 640), (73, 783), (100, 1000)],
    };
    let benchmark = |&(no, nv)| {
        let shape = Shape::new(no, nv).expect("these shapes are valid");
        Box::new(Benchmark { triples: triples(shape, backend), products: no == WITH_PRODUCTS, ..Benchmark::new(shape) })
            as _
    };
    shapes.iter().map(benchmark).collect()
}

fn given(input: &str) -> Result<Workloads> {
    let [no, nv, triples] = bench::lengths(input)?;
    Ok(vec![Box::new(Benchmark { triples, products: false, ..Benchmark::new(Shape::new(no, nv)?) })])
}

fn main() -> Result<()> {
    bench::main(usual, given)
}
