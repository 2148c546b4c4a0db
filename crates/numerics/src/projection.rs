//! Random weights for checking a product without computing it: C·v must be A·(B·v).
//!
//! That covers every element of C at the cost of reading it.

use std::num::Wrapping;

use crate::Seeded;

/// An integer modulo 2⁶⁴, in which projections of integers are exact.
pub type Residue = Wrapping<u64>;

/// Whether `value` is an integer that no rounding can have made.
#[inline]
pub fn is_exact_integer(value: f64) -> bool {
    let integer = value as i64;
    (integer as f64 == value) & (integer.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS)
}

/// The residue of a value for which [`is_exact_integer`] holds.
#[inline]
pub fn residue(integer: f64) -> Residue {
    Wrapping(integer as i64 as u64)
}

/// A weight for integers. It is odd, and so are products of such, so no error in one element vanishes.
pub fn odd_weight(draws: Seeded, index: usize) -> Residue {
    Wrapping(draws.bits(index) | 1)
}

/// A weight for reals. Magnitudes from 1/2 to 1 give every element much the same say.
pub fn real_weight(draws: Seeded, index: usize) -> f64 {
    (0.5 + 0.5 * draws.uniform(2 * index)).copysign(draws.real(2 * index + 1))
}

/// Σ weightsᵢ·valuesᵢ, unless a value is no exact integer.
pub fn project_integers(weights: &[Residue], values: &[f64]) -> Option<Residue> {
    let add = |(sum, exact), (&weight, &value)| (sum + weight * residue(value), exact & is_exact_integer(value));
    let (sum, all_exact): (Residue, bool) = weights.iter().zip(values).fold((Wrapping(0), true), add);
    all_exact.then_some(sum)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_change_to_one_integer_shows() {
        let weights = [0, 1].map(|index| odd_weight(Seeded::new(1, "v"), index));
        let right = project_integers(&weights, &[3.0, -5.0]);
        assert_eq!(right, Some(weights[0] * Wrapping(3) - weights[1] * Wrapping(5)));
        for wrong in [4.0, 3.0 + 2f64.powi(52), 3f64.next_up(), f64::NAN, 2f64.powi(64)] {
            assert_ne!(project_integers(&weights, &[wrong, -5.0]), right);
        }
    }
}
