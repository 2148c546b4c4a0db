//! The transform of `axis.rs` on a few neighbouring real lines, by way of rustfft.

use std::sync::Arc;

use rankproof_numerics::threads::vectorized;
use rustfft::num_complex::Complex64;
use rustfft::{Fft, FftPlanner};

use crate::axis::{Axis, root};

/// So many neighbouring lines fill a cache line.
pub(super) const TILE: usize = 8;

pub(super) struct Transform {
    forward: Arc<dyn Fft<f64>>,
    inverse: Arc<dyn Fft<f64>>,
    /// The quarter shift of each cell.
    shifts: Vec<Complex64>,
}

impl Transform {
    pub fn new(axis: &Axis) -> Self {
        let mut planner = FftPlanner::new();
        Self {
            forward: planner.plan_fft_forward(axis.length),
            inverse: planner.plan_fft_inverse(axis.length),
            shifts: (0..axis.cells).map(|cell| root(cell, 4 * axis.length)).collect(),
        }
    }
}

/// Room for [`TILE`] lines along any axis, one after the other.
pub(super) struct Tile {
    points: Vec<Complex64>,
    scratch: Vec<Complex64>,
}

/// The lines in a tile.
pub(super) struct Lines<'a> {
    transform: &'a Transform,
    length: usize,
    points: &'a mut [Complex64],
    scratch: &'a mut [Complex64],
}

impl Tile {
    pub fn new(transforms: &[Transform]) -> Self {
        let plans = || transforms.iter().flat_map(|transform| [&transform.forward, &transform.inverse]);
        let zeros = |len: Option<usize>| vec![Complex64::ZERO; len.unwrap_or(0)];
        Self {
            points: zeros(plans().map(|plan| TILE * plan.len()).max()),
            scratch: zeros(plans().map(|plan| plan.get_inplace_scratch_len()).max()),
        }
    }

    fn lines<'a>(&'a mut self, transform: &'a Transform, count: usize) -> Lines<'a> {
        let length = transform.forward.len();
        Lines { transform, length, points: &mut self.points[..count * length], scratch: &mut self.scratch }
    }

    /// Takes `count` lines, whose cells n are the first elements of `row(n)`.
    pub fn load<'a, 'r>(
        &'a mut self,
        along: &'a Transform,
        count: usize,
        row: impl Fn(usize) -> &'r [f64],
    ) -> Lines<'a> {
        let lines = self.lines(along, count);
        for (n, shift) in along.shifts.iter().enumerate() {
            for (line, cell) in row(n)[..count].iter().enumerate() {
                lines.points[line * lines.length + n] = shift * cell;
            }
        }
        lines
    }

    /// Transforms `count` lines back, and writes their cells n to the first elements of row n.
    pub fn inverse<'r, F: Iterator<Item = Complex64>>(
        &mut self,
        along: &Transform,
        count: usize,
        frequency: impl Fn(usize) -> F,
        rows: impl Iterator<Item = &'r mut [f64]>,
    ) {
        let Lines { length, points, scratch, .. } = self.lines(along, count);
        for k in 0..length {
            (0..count).zip(frequency(k)).for_each(|(line, value)| points[line * length + k] = value);
        }
        along.inverse.process_with_scratch(points, scratch);
        for (n, (row, &shift)) in rows.zip(&along.shifts).enumerate() {
            for (line, cell) in row[..count].iter_mut().enumerate() {
                *cell = unshift(points[line * length + n], shift);
            }
        }
    }

    /// Convolves in place. `rows` holds rows of N pairs, each row two lines.
    pub fn convolve_pairs(&mut self, along: &Transform, factors: &[f64], rows: &mut [[f64; 2]]) {
        let cells = along.shifts.len();
        let mut lines = self.lines(along, 2 * rows.len() / cells);
        let length = lines.length;
        vectorized(
            #[inline(always)]
            || {
                for (row, points) in rows.chunks_exact(cells).zip(lines.points.chunks_exact_mut(2 * length)) {
                    let (first, second) = points.split_at_mut(length);
                    for (((first, second), shift), pair) in first.iter_mut().zip(second).zip(&along.shifts).zip(row) {
                        (*first, *second) = (shift * pair[0], shift * pair[1]);
                    }
                }
                lines.forward();
                for line in lines.points.chunks_exact_mut(length) {
                    line.iter_mut().zip(factors).for_each(|(point, factor)| *point *= factor);
                }
                along.inverse.process_with_scratch(lines.points, lines.scratch);
                for (row, points) in rows.chunks_exact_mut(cells).zip(lines.points.chunks_exact(2 * length)) {
                    let (first, second) = points.split_at(length);
                    for (((&first, &second), &shift), pair) in first.iter().zip(second).zip(&along.shifts).zip(row) {
                        *pair = [unshift(first, shift), unshift(second, shift)];
                    }
                }
            },
        );
    }
}

/// The real part of `point`/`shift`.
#[inline(always)]
fn unshift(point: Complex64, shift: Complex64) -> f64 {
    point.re * shift.re + point.im * shift.im
}

impl Lines<'_> {
    pub fn weigh_first(&mut self, weight: f64) -> &mut Self {
        self.points.iter_mut().step_by(self.length).for_each(|point| *point *= weight);
        self
    }

    pub fn forward(&mut self) {
        let cells = self.transform.shifts.len();
        self.points.chunks_exact_mut(self.length).for_each(|line| line[cells..].fill(Complex64::ZERO));
        self.transform.forward.process_with_scratch(self.points, self.scratch);
    }

    /// Point k of each line.
    #[inline]
    pub fn frequency(&self, k: usize) -> impl Iterator<Item = Complex64> {
        self.points[k..].iter().step_by(self.length).copied()
    }
}
