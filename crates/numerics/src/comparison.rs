use crate::bounds::share_of_bound;
use crate::digest::canonical_bits;
use crate::threads;

/// An element that misses its bound.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BadElement {
    /// Its place in the compared array.
    pub index: usize,
    /// The reference's value.
    pub expected: f64,
    /// The backend's value.
    pub actual: f64,
}

/// An array held against its reference, element by element. The default compared nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Comparison {
    /// How many elements were compared.
    pub compared: usize,
    /// How many of them miss their bound.
    pub bad: usize,
    /// The first that does.
    pub first_bad: Option<BadElement>,
    /// The error of the element that is worst against its own bound.
    pub error: f64,
    /// That element's bound.
    pub bound: f64,
}

impl Comparison {
    /// Holds element `i` against the value and bound that `reference(i)` gives. NaN and the
    /// infinities pass only where the reference has the same.
    pub fn within(actual: &[f64], reference: impl Fn(usize) -> (f64, f64) + Sync) -> Self {
        Self::of_elements(actual, |index, actual| {
            let (expected, bound) = reference(index);
            let alike = actual == expected || actual.is_nan() && expected.is_nan();
            let error = if alike { 0.0 } else { (actual - expected).abs() };
            let bound = if expected.is_finite() { bound } else { 0.0 };
            Self::of_one(BadElement { index, expected, actual }, error, bound, error <= bound)
        })
    }

    /// Requires the bits of `reference(i)` in element `i`. All NaNs count as one value.
    pub fn same_bits(actual: &[f64], reference: impl Fn(usize) -> f64 + Sync) -> Self {
        Self::of_elements(actual, |index, actual| {
            let expected = reference(index);
            let same = canonical_bits(actual) == canonical_bits(expected);
            // Zeros of opposite sign differ by nothing, yet must show an error above the bound.
            let error = if same { 0.0 } else { f64::from_bits((actual - expected).abs().to_bits().max(1)) };
            Self::of_one(BadElement { index, expected, actual }, error, 0.0, same)
        })
    }

    /// Whether every element meets its bound.
    pub fn passed(&self) -> bool {
        self.bad == 0
    }

    /// The same for elements that lie from `first_index` on in a larger array.
    pub fn starting_at(self, first_index: usize) -> Self {
        Self { first_bad: self.first_bad.map(|bad| BadElement { index: first_index + bad.index, ..bad }), ..self }
    }

    /// Both comparisons as one. `self` holds the earlier elements.
    #[inline]
    pub fn and(self, later: Self) -> Self {
        let worst = if self.compared == 0 || later.is_worse_than(&self) { later } else { self };
        Self {
            compared: self.compared + later.compared,
            bad: self.bad + later.bad,
            first_bad: self.first_bad.or(later.first_bad),
            ..worst
        }
    }

    #[inline]
    fn is_worse_than(&self, other: &Self) -> bool {
        self.error != 0.0 && share_of_bound(self.error, self.bound) > share_of_bound(other.error, other.bound)
    }

    #[inline]
    fn of_one(element: BadElement, error: f64, bound: f64, passed: bool) -> Self {
        Self { compared: 1, bad: usize::from(!passed), first_bad: (!passed).then_some(element), error, bound }
    }

    fn of_elements(actual: &[f64], compare: impl Fn(usize, f64) -> Self + Sync) -> Self {
        threads::fold(
            actual.len(),
            threads::LIGHT_WORK / 8,
            |range| range.fold(Self::default(), |so_far, index| so_far.and(compare(index, actual[index]))),
            Self::and,
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nan_fails_unless_the_reference_has_it() {
        assert!(!Comparison::within(&[f64::NAN], |_| (1.0, f64::MAX)).passed());
        assert!(!Comparison::within(&[1.0], |_| (f64::NAN, f64::MAX)).passed());
        assert!(!Comparison::within(&[1.0], |_| (f64::INFINITY, f64::INFINITY)).passed());
        assert!(Comparison::within(&[f64::NAN], |_| (f64::NAN, f64::NAN)).passed());
    }

    #[test]
    fn the_first_and_the_worst_element_are_kept() {
        let comparison = Comparison::within(&[1.0, 3.0, 9.0, 2.0], |_| (1.0, 1.0));
        assert_eq!(comparison.first_bad, Some(BadElement { index: 1, expected: 1.0, actual: 3.0 }));
        assert_eq!((comparison.compared, comparison.bad, comparison.error), (4, 2, 8.0));
    }

    #[test]
    fn the_sign_of_zero_is_a_bit_too() {
        let comparison = Comparison::same_bits(&[-0.0], |_| 0.0);
        assert!(!comparison.passed() && comparison.error > comparison.bound);
    }
}
