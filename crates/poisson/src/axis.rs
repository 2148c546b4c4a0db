//! The one transform that every pass uses, and the choice of its length.
//!
//! T takes a real line of N cells to L ≥ N complex numbers, X[k] = Σ x[n]·exp(−2πi·n(k + ¼)/L). The
//! quarter shift does the job of Hockney's padding. What wraps around from L cells away comes back
//! multiplied by ±i, so the real part of the inverse holds the convolution in free space.
//!
//! G is even along each axis, so its spectrum is real and mixes no real with an imaginary part. These
//! are therefore separate real lines to the pass along the next axis.

use std::f64::consts::FRAC_PI_2;

use rustfft::num_complex::Complex64;

/// A GPU thread holds this many points in registers.
pub(crate) const LARGEST_RADIX: usize = 16;

/// Rough instructions for each point: of a prime factor, of a stage's twiddles and exchange, and of
/// the traffic that any length has.
const PRIME_COSTS: [(usize, usize); 4] = [(2, 5), (3, 10), (5, 16), (7, 22)];
const STAGE_COST: usize = 16;
const TRAFFIC_COST: usize = 40;

/// The transform along one axis.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Axis {
    /// N.
    pub cells: usize,
    /// L.
    pub length: usize,
    /// The factors of L, largest first.
    pub radices: Vec<usize>,
}

impl Axis {
    /// The cheapest transform that holds `cells`.
    pub fn new(cells: usize) -> Self {
        let candidates = (cells..=cells.next_power_of_two()).filter_map(|length| {
            let arithmetic = prime_cost(length)?;
            let radices = (1..).find_map(|stages| split(length, stages))?;
            let cost = length * (TRAFFIC_COST + STAGE_COST * radices.len() + arithmetic);
            Some((cost, Self { cells, length, radices }))
        });
        candidates.min_by_key(|(cost, _)| *cost).expect("a power of two is a candidate").1
    }
}

/// None if `length` has a prime factor above 7.
pub(crate) fn prime_cost(mut length: usize) -> Option<usize> {
    let mut total = 0;
    for (prime, cost) in PRIME_COSTS {
        while length.is_multiple_of(prime) {
            (length, total) = (length / prime, total + cost);
        }
    }
    (length == 1).then_some(total)
}

/// So many radices with the product `length`, the largest of them as small as can be.
fn split(length: usize, stages: usize) -> Option<Vec<usize>> {
    if stages == 1 {
        return (length <= LARGEST_RADIX).then(|| vec![length]);
    }
    let firsts =
        (2..=LARGEST_RADIX).filter(|&first| length.is_multiple_of(first) && first.pow(stages as u32) >= length);
    firsts.into_iter().find_map(|first| {
        let rest = split(length / first, stages - 1).filter(|rest| rest[0] <= first)?;
        Some([vec![first], rest].concat())
    })
}

/// exp(−2πi·part/whole). The angle is reduced in integers, so that the error stays near one ulp.
pub(crate) fn root(part: usize, whole: usize) -> Complex64 {
    let quarters = (8 * part + whole) / (2 * whole);
    let (sin, cos) = (FRAC_PI_2 * ((4 * part) as f64 - (quarters * whole) as f64) / whole as f64).sin_cos();
    let (re, im) = [(cos, -sin), (-sin, -cos), (-cos, sin), (sin, cos)][quarters % 4];
    Complex64::new(re, im)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn common_sizes_take_two_stages() {
        let radices = [1, 13, 61, 97, 128, 192, 251, 512].map(|cells| Axis::new(cells).radices);
        assert_eq!(radices, [&[1][..], &[14], &[8, 8], &[10, 10], &[16, 8], &[16, 12], &[16, 16], &[8, 8, 8]]);
    }

    #[test]
    fn every_length_holds_its_cells_with_little_to_spare() {
        for cells in (1..1200).chain([65_537, 1 << 20]) {
            let axis = Axis::new(cells);
            assert!((cells..=cells + cells / 4 + 1).contains(&axis.length), "{axis:?}");
            assert_eq!(axis.radices.iter().product::<usize>(), axis.length);
        }
    }
}
