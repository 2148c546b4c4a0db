//! Finds the largest eigenvalue of a 1-D Laplacian, on half of an application's ranks.
//!
//! `mpiexec -n 4 power_iteration` runs on the CPU; with `--gpu`, on each rank's cudarc stream.

use anyhow::Result;
use rankproof_sparse::cudarc::driver::CudaContext;
use rankproof_sparse::mpi::topology::Color;
use rankproof_sparse::mpi::traits::Communicator;
use rankproof_sparse::{Cpu, Csr, Cuda, Device, Format, Group, Kernels, Matrix, Vector, Vectors, mpi};

const ORDER: usize = 20;
const ITERATIONS: usize = 2000;

fn main() -> Result<()> {
    // The application owns MPI, the split of its ranks, the device and the memory.
    let universe = mpi::initialize().expect("MPI starts once");
    let world = universe.world();
    let color = if world.rank() % 2 == 0 { Color::with_value(0) } else { Color::undefined() };
    let Some(even_ranks) = world.split_by_color(color) else { return Ok(()) };

    let group = Group::new(&even_ranks);
    let own = ORDER * group.rank() / group.size()..ORDER * (group.rank() + 1) / group.size();
    let rows = laplacian(own.clone())?;
    let mut x: Vec<f64> = own.map(|row| 1.0 + row as f64).collect();

    let eigenvalue = if std::env::args().any(|argument| argument == "--gpu") {
        let stream = CudaContext::new(0)?.default_stream();
        let (mut x, mut y) = (stream.clone_htod(&x)?, stream.alloc_zeros(x.len())?);
        let device = Device::new(stream)?;
        largest_eigenvalue(
            &group,
            &Cuda::new(&device)?,
            &rows,
            &mut device.view_mut(&mut x),
            &mut device.view_mut(&mut y),
        )?
    } else {
        largest_eigenvalue(&group, &Cpu, &rows, &mut x, &mut vec![0.0; rows.row_count()])?
    };
    if group.is_root() {
        let exact = 2.0 + 2.0 * (std::f64::consts::PI / (ORDER + 1) as f64).cos();
        println!("{eigenvalue} on {} ranks; the exact value is {exact}", group.size());
        anyhow::ensure!((eigenvalue - exact).abs() < 1e-12, "the iteration did not converge");
    }
    Ok(())
}

/// These rows of tridiag(−1, 2, −1), with global column numbers.
fn laplacian(rows: std::ops::Range<usize>) -> Result<Csr> {
    let (mut offsets, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
    for row in rows {
        for column in row.saturating_sub(1)..ORDER.min(row + 2) {
            columns.push(column as u32);
            values.push(if column == row { 2.0 } else { -1.0 });
        }
        offsets.push(columns.len());
    }
    Ok(Csr::new(ORDER, offsets, columns, values)?)
}

fn largest_eigenvalue<K: Kernels>(
    group: &Group,
    kernels: &K,
    rows: &Csr,
    x: &mut Vector<K>,
    y: &mut Vector<K>,
) -> Result<f64> {
    let mut matrix = Matrix::new(group, kernels, rows, rows.row_count(), Format::Auto)?;
    let vectors = Vectors::new(group, kernels);
    for _ in 0..ITERATIONS {
        // y ← A·x, then x ← y/‖y‖.
        matrix.multiply(x, y)?;
        vectors.scale_add(0.0, x, y)?;
        vectors.add_scale(1.0 / vectors.norm(y)? - 1.0, x, y)?;
    }
    matrix.multiply(x, y)?;
    Ok(vectors.dot(x, y)? / vectors.dot(x, x)?)
}
