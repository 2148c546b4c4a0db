//! The definition, computed plainly: Hockney's method on a grid of twice the size.
//!
//! It uses rustfft's scalar algorithms, and so shares no arithmetic with the `cpu` backend.

mod green;

use std::f64::consts::PI;
use std::sync::Arc;

use rankproof_ranks::{Group, Partition, deadline};
use rayon::prelude::*;
use rustfft::num_complex::Complex64;
use rustfft::{Fft, FftPlannerScalar};

use crate::Mesh;
pub use green::Green;

/// The most by which two FFTs of so many `points` differ, in the 2-norm and relative to it.
///
/// Each halving adds an addition, a complex product and the error of a twiddle: (1 + √5 + 1)·ε/2 on each
/// side (Percival, Math. Comp. 72). The quarter shift counts as two more.
pub(crate) fn transform_bound(points: usize) -> f64 {
    (2.0 + 5f64.sqrt()) * f64::EPSILON * ((points as f64).log2() + 2.0)
}

/// The most by which an element of two FFT convolutions differs. Each has three transforms, and the
/// Cauchy–Schwarz inequality bounds what their errors add to one element.
pub(crate) fn convolution_bound(points: usize, green_squares: f64, charge_squares: f64) -> f64 {
    3.0 * transform_bound(points) * green_squares.sqrt() * charge_squares.sqrt()
}

/// Convolves `[x][z]` planes with a kernel that is even along both axes.
pub(crate) struct PlaneConvolution {
    shape: [usize; 2],
    forward: [Arc<dyn Fft<f64>>; 2],
    inverse: [Arc<dyn Fft<f64>>; 2],
}

impl PlaneConvolution {
    pub fn new(shape: [usize; 2]) -> Self {
        let mut planner = FftPlannerScalar::new();
        let forward = shape.map(|cells| planner.plan_fft_forward(2 * cells));
        Self { shape, forward, inverse: shape.map(|cells| planner.plan_fft_inverse(2 * cells)) }
    }

    /// Σ `kernel`(|p − q|)·`charge`(q) at each p in C order, and the bound on the error of each.
    pub fn apply(
        &self,
        kernel: impl Fn(usize, usize) -> f64,
        charge: impl Fn(usize, usize) -> Complex64,
    ) -> (Vec<Complex64>, f64) {
        let ([nx, nz], [mx, mz]) = (self.shape, self.shape.map(|cells| 2 * cells));
        let (mut mirrored, mut padded) = (vec![Complex64::ZERO; mx * mz], vec![Complex64::ZERO; mx * mz]);
        for (x, z) in (0..nx).flat_map(|x| (0..nz).map(move |z| (x, z))) {
            padded[x * mz + z] = charge(x, z);
            for (i, k) in [(x, z), (x, (mz - z) % mz), ((mx - x) % mx, z), ((mx - x) % mx, (mz - z) % mz)] {
                mirrored[i * mz + k] = kernel(x, z).into();
            }
        }
        let squares = |values: &[Complex64]| values.iter().map(Complex64::norm_sqr).sum();
        let bound = convolution_bound(mx * mz, squares(&mirrored), squares(&padded));

        let [along_x, along_z] = &self.forward;
        let mut product = transform_twice(padded, along_z, along_x);
        for (value, factor) in product.iter_mut().zip(transform_twice(mirrored, along_z, along_x)) {
            *value *= factor / (mx * mz) as f64;
        }
        let result = transform_twice(product, &self.inverse[0], &self.inverse[1]);
        deadline::progress();
        (result.chunks(mz).take(nx).flat_map(|row| &row[..nz]).copied().collect(), bound)
    }
}

/// Transforms the rows, transposes, and transforms the new rows.
fn transform_twice(
    mut values: Vec<Complex64>,
    first: &Arc<dyn Fft<f64>>,
    second: &Arc<dyn Fft<f64>>,
) -> Vec<Complex64> {
    first.process(&mut values);
    let mut transposed = transpose(&values, first.len());
    second.process(&mut transposed);
    transposed
}

fn transpose(values: &[Complex64], columns: usize) -> Vec<Complex64> {
    const BAND: usize = 8;
    let (rows, mut transposed) = (values.len() / columns, vec![Complex64::ZERO; values.len()]);
    for band in (0..rows).step_by(BAND) {
        for column in 0..columns {
            for row in band..rows.min(band + BAND) {
                transposed[column * rows + row] = values[row * columns + column];
            }
        }
    }
    transposed
}

/// The FFT of `points` points along y of one plane of cells, as `[z][frequency]`. `point` gives each
/// from its number and its line of cells.
pub(crate) fn transform_along_y(
    cells: &[f64],
    row: usize,
    fft: &Arc<dyn Fft<f64>>,
    point: impl Fn(usize, &dyn Fn(usize) -> f64) -> Complex64,
) -> Vec<Complex64> {
    let line = |z: usize| {
        let point = &point;
        (0..fft.len()).map(move |m| point(m, &|y| cells.get(y * row + z).copied().unwrap_or(0.0)))
    };
    let mut lines: Vec<Complex64> = (0..row).flat_map(line).collect();
    fft.process(&mut lines);
    deadline::progress();
    lines
}

/// A potential, and the most by which any element of another FFT solve can differ from it.
#[derive(Clone, Debug)]
pub struct Expected {
    /// φ on this rank's planes.
    pub potential: Vec<f64>,
    /// The same on all ranks.
    pub bound: f64,
}

/// φ from this rank's planes of G's `table` and of the `charge`. Collective.
pub fn solve(group: &Group, mesh: Mesh, table: &[f64], charge: &[f64]) -> Expected {
    let [nx, ny, nz] = mesh.shape();
    let x = Partition::gathered(group, charge.len() / (ny * nz));
    // The frequencies past ny are the conjugates of those before.
    let ky = Partition::even(ny + 1, group.size());
    let mut planner = FftPlannerScalar::new();
    let (forward, inverse) = (planner.plan_fft_forward(2 * ny), planner.plan_fft_inverse(2 * ny));

    // To each rank, its frequencies as [x][ky][z]. Its messages, in rank order, then hold all x.
    let to_frequencies = |cells: &[f64], offset: fn(usize, usize) -> usize| -> Vec<[f64; 2]> {
        let of_plane = |plane| {
            let lines = transform_along_y(plane, nz, &forward, |m, cell| cell(offset(m, 2 * ny)).into());
            transpose(&lines, 2 * ny)[..(ny + 1) * nz].iter().map(|value| [value.re, value.im]).collect()
        };
        let planes: Vec<Vec<[f64; 2]>> = cells.par_chunks(ny * nz).map(of_plane).collect();
        let message = |k: std::ops::Range<usize>| {
            planes.iter().flat_map(|plane| &plane[k.start * nz..k.end * nz]).copied().collect()
        };
        group.all_to_all(ky.ranges().map(message).collect()).concat()
    };
    let (kernel, source) = (to_frequencies(table, |m, points| m.min(points - m)), to_frequencies(charge, |m, _| m));

    let (own_ky, convolution) = (ky.range(group.rank()).len(), PlaneConvolution::new([nx, nz]));
    let convolve = |k: usize| {
        let at = |x: usize, z: usize| (x * own_ky + k) * nz + z;
        convolution.apply(|x, z| kernel[at(x, z)][0], |x, z| complex(source[at(x, z)])).0
    };
    let planes: Vec<_> = (0..own_ky).into_par_iter().map(convolve).collect();
    drop((kernel, source));

    // Back to each rank, its x as [ky][x][z].
    let message = |x: std::ops::Range<usize>| {
        planes.iter().flat_map(|plane| &plane[x.start * nz..x.end * nz]).map(|value| [value.re, value.im]).collect()
    };
    let spectrum: Vec<[f64; 2]> = group.all_to_all(x.ranges().map(message).collect()).concat();
    let (own_x, coupling) = (x.range(group.rank()), mesh.spacing().iter().product::<f64>() / (4.0 * PI));
    let mut potential = vec![0.0; charge.len()];
    potential.par_chunks_mut(ny * nz).enumerate().for_each(|(x, plane)| {
        let at = |k: usize, z: usize| complex(spectrum[(k * own_x.len() + x) * nz + z]);
        let line = |z| (0..2 * ny).map(move |k| if k <= ny { at(k, z) } else { at(2 * ny - k, z).conj() });
        let mut lines: Vec<Complex64> = (0..nz).flat_map(line).collect();
        inverse.process(&mut lines);
        for (cell, value) in plane.iter_mut().zip(transpose(&lines, 2 * ny)) {
            *cell = coupling * value.re / (2 * ny) as f64;
        }
    });

    // The mirrored G holds each entry of the table up to eight times.
    let squares = |values: &[f64]| group.all_gather(&values.iter().map(|v| v * v).sum::<f64>()).iter().sum::<f64>();
    let bound = coupling * convolution_bound(8 * mesh.cells(), 8.0 * squares(table), squares(charge));
    Expected { potential, bound }
}

pub(crate) fn complex([re, im]: [f64; 2]) -> Complex64 {
    Complex64::new(re, im)
}
