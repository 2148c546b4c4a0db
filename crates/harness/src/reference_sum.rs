use std::ops::{Add, Range};

use num_bigint::BigInt;
use num_traits::{Float, ToPrimitive};
use rankproof_numerics::{Comparison, ExactSum, threads};
use rankproof_ranks::Group;

/// Every double is a whole number of 2⁻¹⁰⁷⁴.
const UNIT_EXPONENT: i32 = -1074;
const EXPONENTS: usize = 2048;

/// The exact sum as plain big-integer arithmetic, against which [`ExactSum`] is checked.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReferenceSum {
    units: BigInt,
    /// Whether a NaN, +∞ and −∞ were seen.
    non_finite: [bool; 3],
}

impl ReferenceSum {
    /// The sum of `term(i)` for i in `0..count`.
    pub fn of(count: usize, term: impl Fn(usize) -> f64 + Sync) -> Self {
        let of_piece = |piece: Range<usize>| piece.map(&term).collect::<Self>();
        threads::fold(count, threads::LIGHT_WORK, of_piece, Self::add)
    }

    /// The sum over all ranks. Collective.
    pub fn across(&self, group: &Group) -> Self {
        let encode = |sum: &Self| (sum.units.to_signed_bytes_le(), sum.non_finite);
        let decode =
            |(bytes, non_finite): (Vec<u8>, _)| Self { units: BigInt::from_signed_bytes_le(&bytes), non_finite };
        let total =
            group.gather(&encode(self)).map(|parts| parts.into_iter().map(decode).fold(Self::default(), Self::add));
        decode(group.broadcast(0, total.as_ref().map(encode)))
    }

    /// The nearest double, ties to even.
    pub fn round(&self) -> f64 {
        match self.non_finite {
            [false, false, false] => {
                // 2⁻ⁿ is 5ⁿ·10⁻ⁿ, so this decimal is exact, and parsing rounds it once.
                let digits = &self.units * BigInt::from(5).pow(UNIT_EXPONENT.unsigned_abs());
                format!("{digits}e{UNIT_EXPONENT}").parse().expect("this is a decimal number")
            }
            [false, true, false] => f64::INFINITY,
            [false, false, true] => f64::NEG_INFINITY,
            _ => f64::NAN,
        }
    }

    /// Requires `sum` to be this very number, to its last digit.
    pub fn compare(&self, sum: &ExactSum) -> Comparison {
        Comparison::same_bits(&trace_of(sum), |index| self.trace_element(index))
    }

    fn trace_element(&self, index: usize) -> f64 {
        let limbs = ExactSum::WORDS - self.non_finite.len();
        let Some(word) = index.checked_sub(1) else { return self.round() };
        if word >= limbs {
            return f64::from(self.non_finite[word - limbs]);
        }
        let from_here = &self.units >> (32 * word);
        let digit = if word + 1 < limbs { from_here & BigInt::from(u32::MAX) } else { from_here };
        digit.to_f64().expect("a big integer has a nearest double")
    }
}

/// A sum as doubles: its rounded value, which people can read, then its words, which miss nothing.
pub(crate) fn trace_of(sum: &ExactSum) -> Vec<f64> {
    std::iter::once(sum.round()).chain(sum.words().map(|word| word as f64)).collect()
}

impl FromIterator<f64> for ReferenceSum {
    fn from_iter<I: IntoIterator<Item = f64>>(terms: I) -> Self {
        let mut by_exponent = vec![0i128; EXPONENTS];
        let mut non_finite = [false; 3];
        for term in terms {
            if term.is_finite() {
                // term = sign · mantissa · 2^exponent, with the exponent from −1075 up.
                let (mantissa, exponent, sign) = term.integer_decode();
                by_exponent[(i32::from(exponent) - UNIT_EXPONENT + 1) as usize] +=
                    i128::from(i64::from(sign) * mantissa as i64);
            } else {
                non_finite[if term.is_nan() {
                    0
                } else if term > 0.0 {
                    1
                } else {
                    2
                }] = true;
            }
        }
        let occupied = by_exponent.into_iter().enumerate().filter(|&(_, total)| total != 0);
        let half_units: BigInt = occupied.map(|(shift, total)| BigInt::from(total) << shift).sum();
        Self { units: half_units / 2, non_finite }
    }
}

impl Add for ReferenceSum {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let non_finite = std::array::from_fn(|kind| self.non_finite[kind] || other.non_finite[kind]);
        Self { units: self.units + other.units, non_finite }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn known_answers() {
        let sum = |terms: &[f64]| terms.iter().copied().collect::<ReferenceSum>().round();
        assert_eq!(sum(&[0.1; 10]), 1.0);
        assert_eq!(sum(&[1e100, 1.0, -1e100, 5e-324]), 1.0);
        assert_eq!(sum(&[5e-324, 5e-324]), 1e-323);
        assert_eq!(sum(&[f64::MAX, f64::MAX]), f64::INFINITY);
    }

    #[test]
    fn the_smallest_difference_fails() {
        let reference: ReferenceSum = [1.0].into_iter().collect();
        assert!(!reference.compare(&[1.0, 5e-324].into_iter().sum()).passed());
    }

    proptest! {
        #[test]
        fn the_exact_sum_agrees_in_every_digit(terms in prop::collection::vec(prop::num::f64::ANY, 0..12)) {
            let reference: ReferenceSum = terms.iter().copied().collect();
            prop_assert_eq!(reference.compare(&terms.into_iter().sum()).first_bad, None);
        }
    }
}
