//! E(T) of a model whose tensors are never stored: the application computes each block on demand.
//!
//! `mpiexec -n 3 triples_energy` runs on the CPU; with `--gpu`, on each rank's cudarc stream.

use std::ops::Range;

use anyhow::Result;
use rankproof_triples::cudarc::driver::CudaContext;
use rankproof_triples::ndarray::{Dimension, indices};
use rankproof_triples::{Cpu, Cuda, Device, Group, Inputs, Shape, Tensor, Terms, Triples, mpi, reference};

struct Model(Shape);

impl Model {
    fn element(tensor: Tensor, index: &[f64]) -> f64 {
        match (tensor, index) {
            (Tensor::EpsOcc, [i]) => -0.5 - 0.2 * i,
            (Tensor::EpsVir, [a]) => 0.3 + 0.1 * a,
            (Tensor::T1, [a, i]) => 0.01 * (a + 2.0 * i).sin(),
            // Swapping (a, i) with (b, j) must change nothing.
            (Tensor::T2 | Tensor::VPphh, [a, b, i, j]) => 0.02 * (a * i + b * j).cos() / (1.0 + a + b),
            (_, [p, q, r, s]) => 0.05 * (p + 2.0 * q + 3.0 * r * s).sin(),
            _ => unreachable!("blocks have the axes of their tensor"),
        }
    }
}

impl Inputs for Model {
    fn dimensions(&self, tensor: Tensor) -> Vec<usize> {
        tensor.dimensions(self.0)
    }

    fn read_into(&self, tensor: Tensor, block: &[Range<usize>], values: &mut [f64]) {
        let lengths: Vec<usize> = block.iter().map(Range::len).collect();
        for (offsets, value) in indices(lengths).into_iter().zip(values) {
            let index = block.iter().zip(offsets.slice()).map(|(range, offset)| (range.start + offset) as f64);
            *value = Self::element(tensor, &index.collect::<Vec<_>>());
        }
    }
}

fn main() -> Result<()> {
    // The application owns MPI and the device.
    let universe = mpi::initialize().expect("MPI starts once");
    let group = Group::new(&universe.world());
    let model = Model(Shape::new(4, 12)?);

    let energy = if std::env::args().any(|argument| argument == "--gpu") {
        let device = Device::new(CudaContext::new(0)?.default_stream())?;
        Triples::new(&group, &Cuda::new(&device)?, &model)?.energy()?
    } else {
        Triples::new(&group, &Cpu, &model)?.energy()?
    };
    if group.is_root() {
        let expected = by_definition(&model);
        println!("E(T) = {energy} on {} ranks; the definition gives {expected}", group.size());
        anyhow::ensure!((energy - expected).abs() < 1e-12, "they differ");
    }
    Ok(())
}

fn by_definition(model: &Model) -> f64 {
    let triples = indices([model.0.virtuals(); 3]).into_iter().filter(|(a, b, c)| a <= b && b <= c && a < c);
    let energy = |(a, b, c)| {
        let w = reference::w(model, model.0, [a, b, c], Terms::Both).map(|element| element.value);
        reference::energy(model, [a, b, c], w.view()).value
    };
    triples.map(energy).sum()
}
