//! Tolerances that follow from rounding analysis. ε is 2⁻⁵², twice the unit roundoff u.

/// The smallest subnormal: twice the most that one product loses to underflow.
const UNDERFLOW: f64 = f64::from_bits(1);

/// A rounding that underflows errs as if its result were 2⁻¹⁰²². A magnitude that is multiplied further
/// gets this much more, which is above that and clear of the slow subnormals.
pub const LEAST_MAGNITUDE: f64 = 1e-290;

/// 2^`exponent`, for a normal result.
pub const fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

/// How far two evaluations of a dot product of `terms` products can differ, in any order, fused or
/// not.
///
/// Each is within γ·Σ|aᵢbᵢ| of the truth, γ = k·u/(1 − k·u), and the computed `sum_of_magnitudes` is
/// at least (1 − γ)·Σ|aᵢbᵢ|. Twice γ/(1 − γ) is k·ε/(1 − k·ε).
pub fn dot_bound(terms: usize, sum_of_magnitudes: f64) -> f64 {
    let terms = terms as f64;
    let relative = terms * f64::EPSILON / (1.0 - terms * f64::EPSILON);
    // An infinite bound would let anything pass.
    let rounding = relative * sum_of_magnitudes.min(f64::MAX);
    // Arithmetic on subnormals is slow, and above this they change nothing.
    if rounding > 1e-290 { rounding } else { rounding + terms * UNDERFLOW }
}

/// An error over its bound: above 1 fails, and NaN counts as infinite.
#[inline]
pub fn share_of_bound(error: f64, bound: f64) -> f64 {
    let share = if error == 0.0 { 0.0 } else { error / bound };
    if share.is_nan() { f64::INFINITY } else { share }
}

/// The widest integers whose dot products of `terms` products are exact in f64, in any order:
/// ⌊(53 − ⌈log₂k⌉)/2⌋ bits.
pub fn exact_integer_bits(terms: usize) -> u32 {
    (f64::MANTISSA_DIGITS - terms.next_power_of_two().ilog2()) / 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integer_products_fill_the_mantissa_and_no_more() {
        assert_eq!([0, 1, 2, 3, 8, 9, 1 << 20].map(exact_integer_bits), [26, 26, 26, 25, 25, 24, 16]);
    }

    #[test]
    fn an_empty_product_has_no_slack_and_an_overflowing_one_a_finite_bound() {
        assert_eq!(dot_bound(0, 0.0), 0.0);
        assert!(dot_bound(3, f64::INFINITY).is_finite());
    }
}
