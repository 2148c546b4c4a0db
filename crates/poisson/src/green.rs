//! G, the mean of 1/r over the cell at an offset from the origin.
//!
//! The closed form cancels more and more with the distance, so quadrature and then a series take over.

use rankproof_numerics::threads;

use crate::Block;
use crate::mesh::{cell_of, cells_in};

/// Where each way starts, in units of the longest spacing.
const NEAR_FROM: f64 = 4.0;
const FAR_FROM: f64 = 16.0;
const SERIES_FROM: f64 = 64.0;

/// Gauss–Legendre nodes on [−½, ½], each with its weight.
pub(crate) const NEAR_RULE: [[f64; 2]; 6] = [
    [-0.466_234_757_101_576, 0.085_662_246_189_585_18],
    [-0.330_604_693_233_132_26, 0.180_380_786_524_069_3],
    [-0.119_309_593_041_598_45, 0.233_956_967_286_345_52],
    [0.119_309_593_041_598_45, 0.233_956_967_286_345_52],
    [0.330_604_693_233_132_26, 0.180_380_786_524_069_3],
    [0.466_234_757_101_576, 0.085_662_246_189_585_18],
];
pub(crate) const FAR_RULE: [[f64; 2]; 4] = [
    [-0.430_568_155_797_026_3, 0.173_927_422_568_726_92],
    [-0.169_990_521_792_428_13, 0.326_072_577_431_273_05],
    [0.169_990_521_792_428_13, 0.326_072_577_431_273_05],
    [0.430_568_155_797_026_3, 0.173_927_422_568_726_92],
];

/// Along each axis, how many of the block's first cells can need the closed form.
pub(crate) fn nearest_cells(block: &Block, h: [f64; 3]) -> [usize; 3] {
    let reach = NEAR_FROM * h.into_iter().fold(0.0, f64::max);
    std::array::from_fn(|d| ((reach / h[d] + 1.0) as usize).min(block[d].end).saturating_sub(block[d].start))
}

/// G at the offsets of `block`, in C order.
pub(crate) fn tabulate(block: &Block, h: [f64; 3], table: &mut [f64]) {
    assert_eq!(table.len(), cells_in(block), "the table does not fit the block");
    let (row_length, longest) = (block[2].len().max(1), h.into_iter().fold(0.0, f64::max));
    threads::for_pieces(table, row_length * (1 + 1024 / row_length), |first, piece| {
        for (number, row) in piece.chunks_mut(row_length).enumerate() {
            let [i, j, first_k] = cell_of(block, first + number * row_length);
            threads::vectorized(
                #[inline(always)]
                || tabulate_row([i as f64 * h[0], j as f64 * h[1]], first_k, h, longest, row),
            );
        }
    });
}

#[inline(always)]
fn tabulate_row([x, y]: [f64; 2], first_k: usize, h: [f64; 3], longest: f64, row: &mut [f64]) {
    let centre = |index: usize| [x, y, f64::from((first_k + index) as i32) * h[2]];
    let reaches = |index: usize, cells: f64| squared(centre(index)) >= cells * cells * (longest * longest);
    let mut index = 0;
    while index < row.len() && !reaches(index, SERIES_FROM) {
        row[index] = if reaches(index, FAR_FROM) {
            quadrature(&FAR_RULE, centre(index), h)
        } else if reaches(index, NEAR_FROM) {
            quadrature(&NEAR_RULE, centre(index), h)
        } else {
            closed_form(centre(index), h)
        };
        index += 1;
    }
    for (further, value) in row[index..].iter_mut().enumerate() {
        *value = series(centre(index + further), h);
    }
}

#[inline(always)]
fn squared([x, y, z]: [f64; 3]) -> f64 {
    x * x + y * y + z * z
}

/// The difference of the antiderivative over the eight corners.
fn closed_form(centre: [f64; 3], h: [f64; 3]) -> f64 {
    let at_corner = |corner: usize| {
        let sides = [4, 2, 1].map(|bit| if corner & bit == 0 { -0.5 } else { 0.5 });
        let [x, y, z] = std::array::from_fn(|d| f64::mul_add(sides[d], h[d], centre[d]));
        let r = squared([x, y, z]).sqrt();
        let part = |x: f64, y: f64, z: f64| y * z * (x / y.hypot(z)).asinh() - 0.5 * x * x * (y * z / (x * r)).atan();
        8.0 * sides.iter().product::<f64>() * (part(x, y, z) + part(y, z, x) + part(z, x, y))
    };
    (0..8).map(at_corner).sum::<f64>() / h.iter().product::<f64>()
}

#[inline(always)]
fn quadrature<const POINTS: usize>(rule: &[[f64; 2]; POINTS], centre: [f64; 3], h: [f64; 3]) -> f64 {
    let squares = |d: usize| rule.map(|[node, _]| (centre[d] + node * h[d]).powi(2));
    let (xx, yy, zz) = (squares(0), squares(1), squares(2));
    // One sum for each node along z, so that they share a SIMD register.
    let mut sums = [0.0; POINTS];
    for a in 0..POINTS {
        for b in 0..POINTS {
            for c in 0..POINTS {
                sums[c] += rule[a][1] * rule[b][1] / (xx[a] + yy[b] + zz[c]).sqrt();
            }
        }
    }
    sums.iter().zip(rule).map(|(sum, [_, weight])| sum * weight).sum()
}

/// The Taylor series of the mean to the fourth power of h/r, with u = x²/r² and q = h²/r² on each axis.
#[inline(always)]
fn series(centre: [f64; 3], h: [f64; 3]) -> f64 {
    let inverse_squared = 1.0 / squared(centre);
    let (u, q) = (centre.map(|x| x * x * inverse_squared), h.map(|h| h * h * inverse_squared));
    let mut sum = 0.0;
    for (d, e) in [(0, 1), (1, 2), (2, 0)] {
        let second = (3.0 * u[d] - 1.0) * (1.0 / 24.0);
        let fourth = ((105.0 * u[d] - 90.0) * u[d] + 9.0) * (1.0 / 1920.0);
        let mixed = (105.0 * u[d] * u[e] - 15.0 * (u[d] + u[e]) + 3.0) * (1.0 / 576.0);
        sum += q[d] * (second + q[d] * fourth + q[e] * mixed);
    }
    (1.0 + sum) * inverse_squared.sqrt()
}
