//! The order in which `csr` and `auto` add a row's rounded products, on the CPU and on a GPU.
//!
//! It depends on the row's length alone, so neither the ranks nor the threads change a bit of y.
//!
//! - Up to 64 products are added one after the other, by ascending column.
//! - Up to 256 are dealt in turn to 32 sums, which are then folded in halves.
//! - A longer row is cut into chunks of 256, each summed in that way, and so are the chunks' sums.

use std::ops::Range;

pub(crate) const SHORT_ROW: usize = 64;
pub(crate) const CHUNK: usize = 256;
pub(crate) const LANES: usize = 32;

/// The chunks of a long row with these entries.
pub(crate) fn chunks(entries: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    entries.clone().step_by(CHUNK).map(move |start| start..entries.end.min(start + CHUNK))
}

/// The sum of `product(i)` for i in `0..length`.
#[inline(always)]
pub(crate) fn row_sum(length: usize, product: impl Fn(usize) -> f64) -> f64 {
    if length <= SHORT_ROW {
        (0..length).fold(0.0, |sum, entry| sum + product(entry))
    } else {
        long_row_sum(length, product)
    }
}

#[inline(never)]
fn long_row_sum(length: usize, product: impl Fn(usize) -> f64) -> f64 {
    let chunk_sum =
        |chunk: usize| strided_sum(CHUNK.min(length - chunk * CHUNK), |entry| product(chunk * CHUNK + entry));
    if length <= CHUNK { chunk_sum(0) } else { strided_sum(length.div_ceil(CHUNK), chunk_sum) }
}

#[inline(always)]
pub(crate) fn strided_sum(count: usize, term: impl Fn(usize) -> f64) -> f64 {
    let mut sums = [0.0; LANES];
    let whole = count / LANES * LANES;
    for first in (0..whole).step_by(LANES) {
        sums.iter_mut().enumerate().for_each(|(lane, sum)| *sum += term(first + lane));
    }
    sums.iter_mut().zip(whole..count).for_each(|(sum, index)| *sum += term(index));
    for half in [16, 8, 4, 2, 1] {
        for lane in 0..half {
            sums[lane] += sums[lane + half];
        }
    }
    sums[0]
}
