/// A running maximum in which NaN wins and −0 < +0, held as an integer so that threads, atomics and
/// `MPI_MAX` all merge it alike. A minimum is the negated peak of the negated values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Peak(pub i64);

impl Peak {
    /// The peak of no values: −∞.
    pub const NONE: Self = Self::of(f64::NEG_INFINITY);

    /// The peak of one value.
    #[inline(always)]
    pub const fn of(value: f64) -> Self {
        Self(if value.is_nan() { i64::MAX } else { mirror_negatives(value.to_bits() as i64) })
    }

    /// The largest value seen.
    pub fn value(self) -> f64 {
        if self.0 == i64::MAX { f64::NAN } else { f64::from_bits(mirror_negatives(self.0) as u64) }
    }
}

/// Turns sign and magnitude into two's complement order, and back.
#[inline(always)]
const fn mirror_negatives(bits: i64) -> i64 {
    bits ^ ((bits >> 63) & i64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn peaks_are_ordered_and_read_back() {
        let ascending = [f64::NEG_INFINITY, -1.5, -0.0, 0.0, 5e-324, f64::INFINITY, f64::NAN];
        assert!(ascending.map(Peak::of).is_sorted_by(|low, high| low < high));
        assert_eq!(ascending.map(|value| Peak::of(value).value().to_bits()), ascending.map(f64::to_bits));
        assert!(Peak::of(-f64::NAN).value().is_nan());
    }
}
