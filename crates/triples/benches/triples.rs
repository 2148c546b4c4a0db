//! The whole evaluation at Nv = 10·No and in between, and the products alone at one size.
//! `RANKPROOF_SHAPES` lists other shapes to evaluate, as `NO/NV,…`.

use anyhow::{Context, Result};
use rankproof_harness::{Backend, Workload, bench};
use rankproof_triples::cases::Benchmark;
use rankproof_triples::{Shape, Terms};

const GPU_SHAPES: &str = "10/100,20/200,21/243,40/400,64/640,73/783,100/1000";
const CPU_SHAPES: &str = "10/100,20/90";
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
        Backend::Cpu => whole_tiles(CPU_FLOPS),
    }
}

fn parse(list: &str) -> Result<Vec<Shape>> {
    let shape = |text: &str| {
        let (no, nv) = text.split_once('/').with_context(|| format!("`{text}` is not NO/NV"))?;
        Ok(Shape::new(no.parse()?, nv.parse()?)?)
    };
    list.split(',').map(shape).collect()
}

fn main() -> Result<()> {
    let trial = bench::is_trial_run().then(|| format!("{WITH_PRODUCTS}/3,5/19"));
    let chosen = std::env::var("RANKPROOF_SHAPES").ok().or(trial);
    let [on_gpu, on_cpu] = [GPU_SHAPES, CPU_SHAPES].map(|usual| parse(chosen.as_deref().unwrap_or(usual)));
    let (on_gpu, on_cpu) = (on_gpu?, on_cpu?);
    bench::main(|backend| {
        let benchmark = |&shape: &Shape| -> Box<dyn Workload> {
            let products = shape.occupied() == WITH_PRODUCTS;
            Box::new(Benchmark { triples: triples(shape, backend), products, ..Benchmark::new(shape) })
        };
        if backend.uses_gpu() { &on_gpu } else { &on_cpu }.iter().map(benchmark).collect()
    })
}
