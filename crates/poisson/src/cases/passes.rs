//! Checks of what a rank sends, against what that rank was given. They tell where a wrong φ began.

use std::f64::consts::FRAC_PI_2;

use rankproof_numerics::Comparison;
use rankproof_ranks::Partition;
use rayon::prelude::*;
use rustfft::FftPlannerScalar;
use rustfft::num_complex::Complex64;

use crate::Mesh;
use crate::axis::Axis;
use crate::reference::{PlaneConvolution, complex, transform_along_y, transform_bound};

/// Which pass along y.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lines {
    /// [`Passes::green_lines`](crate::Passes::green_lines).
    Green,
    /// [`Passes::forward`](crate::Passes::forward).
    Charge,
}

pub(super) fn check_lines(kind: Lines, mesh: Mesh, cells: &[f64], sent: &[f64]) -> Comparison {
    let [_, ny, nz] = mesh.shape();
    let (length, (parts, first_weight)) =
        (Axis::new(ny).length, if kind == Lines::Green { (1, 0.5) } else { (2, 1.0) });
    let shift = |y: usize| {
        Complex64::from_polar(if y == 0 { first_weight } else { 1.0 }, -FRAC_PI_2 * y as f64 / length as f64)
    };
    let (shifts, fft): (Vec<_>, _) =
        ((0..length).map(shift).collect(), FftPlannerScalar::new().plan_fft_forward(length));
    let transform = |plane| transform_along_y(plane, nz, &fft, |y, cell| shifts[y] * cell(y));
    let expected: Vec<_> = cells.par_chunks(ny * nz).map(transform).collect();
    // By Parseval's identity, a transformed line has √L times the norm of its cells.
    let largest = cells.iter().fold(f64::MIN_POSITIVE, |largest, cell| largest.max(cell.abs()));
    let bound = transform_bound(length) * ((length * ny) as f64).sqrt() * largest;
    Comparison::within(sent, |index| {
        let (row, z) = (index / parts / nz, index / parts % nz);
        (part(expected[row % expected.len()][z * length + row / expected.len()], index % parts), bound)
    })
}

/// `green` and `charge` are the lines received, and like `sent` hold `[rank][own ky][that rank's x][z]`.
pub(super) fn check_planes(mesh: Mesh, planes: &Partition, [green, charge, sent]: [&[f64]; 3]) -> Comparison {
    let [nx, ny, nz] = mesh.shape();
    let own_ky = green.len() / (nx * nz);
    let rows: Vec<(usize, usize)> =
        planes.ranges().flat_map(|owned| (0..own_ky).flat_map(move |ky| owned.clone().map(move |x| (ky, x)))).collect();
    let mut starts = vec![0; own_ky * nx];
    rows.iter().enumerate().for_each(|(row, (ky, x))| starts[ky * nx + x] = row * nz);

    let (convolution, charge) = (PlaneConvolution::new([nx, nz]), charge.as_chunks().0);
    let convolve =
        |starts: &[usize]| convolution.apply(|x, z| green[starts[x] + z], |x, z| complex(charge[starts[x] + z]));
    let expected: Vec<_> = starts.par_chunks(nx).map(convolve).collect();
    // Green's lines are half the spectrum, and the planes carry the 1/L of the inverse along y.
    let scale = 2.0 * mesh.coupling() / Axis::new(ny).length as f64;
    Comparison::within(sent, |index| {
        let ((ky, x), z) = (rows[index / 2 / nz], index / 2 % nz);
        let (plane, bound) = &expected[ky];
        (scale * part(plane[x * nz + z], index % 2), scale * bound)
    })
}

fn part(value: Complex64, number: usize) -> f64 {
    [value.re, value.im][number]
}
