use std::fmt;
use std::ops::Add;

use crate::seeded::scramble;
use crate::threads;

/// A fingerprint of an array: the sum modulo 2⁶⁴ of a one-to-one hash of each value with its global
/// index. Any change to one element changes it, and the digests of the parts add up to the whole's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Digest(pub u64);

impl Digest {
    /// The digest of the part of an array that starts at `first_index`. All NaNs count as one value, so that
    /// it is the same on every processor.
    pub fn of(values: &[f64], first_index: usize) -> Self {
        Self::of_words(values, first_index, canonical_bits)
    }

    /// The same, but it tells NaNs apart. That is for copies, and for repeats on one processor.
    pub fn of_bits(values: &[f64], first_index: usize) -> Self {
        Self::of_words(values, first_index, f64::to_bits)
    }

    fn of_words(values: &[f64], first_index: usize, word: impl Fn(f64) -> u64 + Sync) -> Self {
        let of_range = |range: std::ops::Range<usize>| {
            threads::vectorized(
                #[inline(always)]
                || {
                    let indexed = values[range.clone()].iter().zip(first_index + range.start..);
                    indexed.fold(Self(0), |sum, (&value, index)| sum + Self(scramble(word(value), index as u64)))
                },
            )
        };
        threads::fold(values.len(), threads::LIGHT_WORK, of_range, Self::add)
    }
}

/// Processors disagree on the sign and payload of the NaNs that they make.
#[inline(always)]
pub(crate) fn canonical_bits(value: f64) -> u64 {
    if value.is_nan() { 0x7ff8 << 48 } else { value.to_bits() }
}

impl Add for Digest {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(self.0.wrapping_add(other.0))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:016x}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_add_up_to_the_whole() {
        let values = [0.5, -2.0, 7.0];
        assert_eq!(Digest::of(&values[..1], 0) + Digest::of(&values[1..], 1), Digest::of(&values, 0));
    }

    #[test]
    fn only_the_digest_of_bits_tells_nans_apart() {
        let [one, other] = [f64::NAN, f64::from_bits(f64::NAN.to_bits() ^ 1)].map(|nan| [nan, 2.0]);
        assert_eq!(Digest::of(&one, 0), Digest::of(&other, 0));
        assert_ne!(Digest::of_bits(&one, 0), Digest::of_bits(&other, 0));
    }

    #[test]
    fn a_flipped_bit_and_a_swap_both_show() {
        let digest = Digest::of(&[0.3, 0.7], 0);
        for bit in 0..64 {
            assert_ne!(Digest::of(&[f64::from_bits(0.3f64.to_bits() ^ 1 << bit), 0.7], 0), digest);
        }
        assert_ne!(Digest::of(&[0.7, 0.3], 0), digest);
    }
}
