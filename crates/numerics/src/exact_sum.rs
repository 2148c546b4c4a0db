use std::iter::Sum;
use std::ops::{Add, AddAssign};

const DIGIT_BITS: usize = 32;
const DIGIT_MASK: i64 = (1 << DIGIT_BITS) - 1;
const FRACTION_BITS: usize = 52;
/// Doubles span 2098 bits; the rest takes the carries of 2^64 terms.
const LIMBS: usize = 68;
const NANS: usize = LIMBS;
const POSITIVE_INFINITIES: usize = LIMBS + 1;
const NEGATIVE_INFINITIES: usize = LIMBS + 2;
/// Each deposit adds less than 2^32 to a limb, so this many leave an `i64` far from full.
const DEPOSITS_BETWEEN_CARRIES: u32 = 1 << 28;

/// A sum of doubles, held as one wide integer in units of 2⁻¹⁰⁷⁴ and rounded only when read.
///
/// ```
/// use rankproof_numerics::ExactSum;
///
/// let sum: ExactSum = [1e308, 1e308, 0.1, -1e308, -1e308].into_iter().sum();
/// assert_eq!(sum.round(), 0.1);
/// ```
#[derive(Clone, Debug)]
pub struct ExactSum {
    words: [i64; Self::WORDS],
    deposits: u32,
}

impl Default for ExactSum {
    fn default() -> Self {
        Self { words: [0; Self::WORDS], deposits: 0 }
    }
}

impl ExactSum {
    /// The limbs, lowest first, then the counts of NaN, +∞ and −∞.
    pub const WORDS: usize = LIMBS + 3;

    /// The sum that `words` stand for. Words of several sums may be added one by one first.
    pub fn from_words(words: [i64; Self::WORDS]) -> Self {
        let mut sum = Self { words, deposits: 0 };
        sum.carry();
        sum
    }

    /// The one form of this sum in which all limbs but the last are 32-bit digits and the counts
    /// are 0 or 1. Equal sums have equal words.
    pub fn words(&self) -> [i64; Self::WORDS] {
        Self::from_words(self.words).words
    }

    /// Adds `units · 2^position` of the smallest subnormal.
    pub(crate) fn deposit(&mut self, units: i64, position: usize) {
        let shifted = i128::from(units) << (position % DIGIT_BITS);
        let limbs = &mut self.words[position / DIGIT_BITS..];
        limbs[0] += shifted as i64 & DIGIT_MASK;
        limbs[1] += (shifted >> DIGIT_BITS) as i64 & DIGIT_MASK;
        limbs[2] += (shifted >> (2 * DIGIT_BITS)) as i64;
        self.deposits += 1;
        if self.deposits == DEPOSITS_BETWEEN_CARRIES {
            self.carry();
        }
    }

    fn carry(&mut self) {
        for limb in 0..LIMBS - 1 {
            self.words[limb + 1] += self.words[limb] >> DIGIT_BITS;
            self.words[limb] &= DIGIT_MASK;
        }
        for count in &mut self.words[LIMBS..] {
            *count = i64::from(*count != 0);
        }
        self.deposits = 0;
    }

    /// The nearest double, ties to even. A zero sum is +0; NaN and infinities follow IEEE 754.
    pub fn round(&self) -> f64 {
        let words = self.words();
        match (words[NANS], words[POSITIVE_INFINITIES], words[NEGATIVE_INFINITIES]) {
            (0, 0, 0) if words[LIMBS - 1] < 0 => {
                -round_magnitude(&Self::from_words(words.map(|word| -word)).words[..LIMBS])
            }
            (0, 0, 0) => round_magnitude(&words[..LIMBS]),
            (0, _, 0) => f64::INFINITY,
            (0, 0, _) => f64::NEG_INFINITY,
            _ => f64::NAN,
        }
    }
}

fn round_magnitude(digits: &[i64]) -> f64 {
    let top = digits.iter().rposition(|&digit| digit != 0).unwrap_or(0);
    let lowest = top.saturating_sub(2);
    let leading = digits[lowest..=top].iter().rfold(0u128, |high, &digit| high << DIGIT_BITS | digit as u128);
    let dropped = ((u128::BITS - leading.leading_zeros()) as usize).saturating_sub(FRACTION_BITS + 1);
    let mut mantissa = (leading >> dropped) as u64;
    if dropped > 0 {
        let half = 1u128 << (dropped - 1);
        let past_half = leading & (half - 1) != 0 || digits[..lowest].iter().any(|&digit| digit != 0);
        mantissa += u64::from(leading & half != 0 && (past_half || mantissa % 2 == 1));
    }
    // The mantissa's leading bit adds the missing one to the exponent, and so does its carry.
    let exponent = (lowest * DIGIT_BITS + dropped) as u64;
    f64::from_bits(((exponent << FRACTION_BITS) + mantissa).min(f64::INFINITY.to_bits()))
}

impl AddAssign<f64> for ExactSum {
    fn add_assign(&mut self, term: f64) {
        if term.is_nan() {
            self.words[NANS] = 1;
        } else if term.is_infinite() {
            self.words[if term > 0.0 { POSITIVE_INFINITIES } else { NEGATIVE_INFINITIES }] = 1;
        } else {
            let magnitude = term.abs().to_bits();
            let position = (magnitude >> FRACTION_BITS).saturating_sub(1);
            let units = (magnitude - (position << FRACTION_BITS)) as i64;
            self.deposit(if term < 0.0 { -units } else { units }, position as usize);
        }
    }
}

impl Add for ExactSum {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::from_words(std::array::from_fn(|word| self.words[word] + other.words[word]))
    }
}

impl From<f64> for ExactSum {
    fn from(term: f64) -> Self {
        std::iter::once(term).sum()
    }
}

impl Sum<f64> for ExactSum {
    fn sum<I: Iterator<Item = f64>>(terms: I) -> Self {
        let mut sum = Self::default();
        terms.for_each(|term| sum += term);
        sum
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn sum(terms: &[f64]) -> f64 {
        terms.iter().copied().sum::<ExactSum>().round()
    }

    #[test]
    fn ties_go_to_even_unless_a_far_bit_breaks_them() {
        let half_ulp = f64::EPSILON / 2.0;
        assert_eq!(sum(&[1.0, half_ulp]), 1.0);
        assert_eq!(sum(&[1.0, half_ulp, 5e-324]), 1.0 + f64::EPSILON);
        assert_eq!(sum(&[1.0 + f64::EPSILON, half_ulp]), 1.0 + 2.0 * f64::EPSILON);
    }

    #[test]
    fn only_the_total_can_overflow() {
        assert_eq!(sum(&[f64::MAX, f64::MAX, -f64::MAX]), f64::MAX);
        assert_eq!(sum(&[-f64::MAX, -f64::MAX]), f64::NEG_INFINITY);
    }

    #[test]
    fn special_values_follow_ieee() {
        assert_eq!(sum(&[-0.0]).to_bits(), 0);
        assert_eq!(sum(&[f64::INFINITY, -1.0]), f64::INFINITY);
        assert!(sum(&[f64::INFINITY, f64::NEG_INFINITY]).is_nan());
        assert!(sum(&[1.0, f64::NAN]).is_nan());
    }

    proptest! {
        #[test]
        fn two_terms_round_as_the_hardware_does(left: f64, right: f64, nearby in -4.0..4.0) {
            prop_assert_eq!(sum(&[left, right]), left + right);
            prop_assert_eq!(sum(&[left, left * nearby]), left + left * nearby);
        }
    }
}
