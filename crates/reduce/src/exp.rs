//! `exp.cuh` is the device's twin: change both together.

use std::f64::consts::{LN_2, LOG2_E};

/// ln 2 − `LN_2`.
const LN_2_REST: f64 = 2.3190468138462996e-17;
/// Adding 1.5·2⁵² rounds to an integer, and leaves that in the low bits.
const ROUNDER: f64 = 6_755_399_441_055_744.0;
/// Past these, the result is 0 and ∞.
const LEAST: f64 = -746.0;
const GREATEST: f64 = 710.0;
const DEGREE: usize = 13;

/// 1/n!, correctly rounded, since the factorials are exact.
const TAYLOR: [f64; DEGREE + 1] = {
    let (mut coefficients, mut factorial, mut n) = ([1.0; _], 1.0, 1);
    while n <= DEGREE {
        factorial *= n as f64;
        coefficients[n] = 1.0 / factorial;
        n += 1;
    }
    coefficients
};

/// eˣ within 1 ulp, with the same bits on every CPU and GPU.
///
/// It is 2ᵏ·eʳ with |r| ≤ ln 2/2. In ulps of the result, rounding r costs 0.18, cutting the series
/// off 0.04, and Horner's rule 0.5 + 0.17 + 0.04.
#[inline(always)]
pub fn exp(x: f64) -> f64 {
    let x = x.clamp(LEAST, GREATEST);
    let shifted = x.mul_add(LOG2_E, ROUNDER);
    let k = shifted - ROUNDER;
    let r = k.mul_add(-LN_2_REST, k.mul_add(-LN_2, x));
    let mut series = TAYLOR[DEGREE];
    for n in (0..DEGREE).rev() {
        series = series.mul_add(r, TAYLOR[n]);
    }
    // 2ᵏ itself may be out of range. Each half of k, with its bias, is an exponent field.
    let both_fields = shifted.to_bits().wrapping_add(2 * 1023) & 0xfff;
    let first_field = both_fields / 2;
    series * f64::from_bits(first_field << 52) * f64::from_bits((both_fields - first_field) << 52)
}

#[cfg(test)]
mod tests {
    use super::*;
    use rankproof_numerics::Seeded;

    #[test]
    fn special_values_and_the_ends_of_the_range() {
        let inputs = [0.0, -0.0, 1.0, -745.1, -745.2, f64::NEG_INFINITY, 709.8, f64::INFINITY];
        let expected = [1.0, 1.0, std::f64::consts::E, 5e-324, 0.0, 0.0, f64::INFINITY, f64::INFINITY];
        assert_eq!(inputs.map(exp), expected);
        assert!(exp(f64::NAN).is_nan() && exp(709.78).is_finite());
    }

    #[test]
    fn it_is_the_standard_value_or_its_neighbour() {
        let data = Seeded::new(1, "x");
        for index in 0..1_000_000 {
            let x = data.real(index) * [1e-9, 1.0, 40.0, 750.0][index % 4];
            assert!(exp(x).to_bits().abs_diff(x.exp().to_bits()) <= 1, "at {x}");
        }
    }
}
