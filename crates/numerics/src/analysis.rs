use crate::bounds::dot_bound;

/// A statistical bound fails with a probability of about e^−50, which is below 10⁻²⁰.
const TAIL: f64 = 50.0;

/// How the rounding errors of a long sum are bounded.
///
/// In the worst case every partial sum is as large as all magnitudes together, and every rounding goes
/// the same way. On generated data neither happens, and a bound that allows for it hides real errors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Analysis {
    /// For any data.
    WorstCase,
    /// For generated data, in any order that does not depend on the values. Their signs are independent,
    /// and their random mantissas make each rounding error zero on average, whatever came before.
    Statistical,
}

impl Analysis {
    /// The tighter one for a sum of so many `terms`, each of which passes through so many `roundings`.
    ///
    /// Generated terms have Σ|t| ≈ √(terms·Σt²)/2, so the bounds meet where roundings·terms is 5000.
    pub fn for_sum(is_generated: bool, roundings: usize, terms: usize) -> Self {
        if is_generated && roundings.saturating_mul(terms) > 10_000 { Self::Statistical } else { Self::WorstCase }
    }

    /// What a factor adds to the size of a term: its magnitude, or its square.
    #[inline]
    pub fn size(self, factor: f64) -> f64 {
        if self == Self::WorstCase { factor.abs() } else { factor * factor }
    }

    /// How far two evaluations of a sum can differ, given the [`size`](Self::size)s of its terms.
    ///
    /// The difference is Σδ·s over the partial sums s of both, with |δ| ≤ u and Σs² ≤ 2k·Σt² on average.
    /// With δ and s both sub-Gaussian, it exceeds c·u·√(2k·Σt²) with a probability of about e^−c.
    pub fn bound(self, roundings: usize, sum_of_sizes: f64) -> f64 {
        match self {
            Self::WorstCase => dot_bound(roundings, sum_of_sizes),
            Self::Statistical => TAIL * f64::EPSILON / 2.0 * (2.0 * roundings as f64 * sum_of_sizes).sqrt(),
        }
    }

    /// The share of a worst-case bound that is left if its `parts` equal errors have independent signs.
    ///
    /// By Hoeffding's inequality, n of them exceed √(2c·n) times one with a probability of 2e^−c.
    pub fn share_of_worst_case(self, parts: usize) -> f64 {
        if self == Self::WorstCase { 1.0 } else { (2.0 * TAIL / parts as f64).sqrt().min(1.0) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ExactSum, Seeded};

    #[test]
    fn the_longest_chain_of_additions_stays_far_inside_the_statistical_bounds() {
        for (seed, count) in (0..300).flat_map(|seed| [(seed, 101), (seed, 5000)]) {
            let [a, b] = ["a", "b"].map(|name| Seeded::new(seed, name));
            let terms: Vec<f64> = (0..count).map(|index| a.real(index) * b.real(index)).collect();
            let error = |terms: &[f64]| {
                terms.iter().copied().chain([-terms.iter().sum::<f64>()]).sum::<ExactSum>().round().abs()
            };
            let analysis = Analysis::for_sum(true, count, count);
            let magnitudes: Vec<f64> = terms.iter().map(|term| term.abs()).collect();
            let worst_case = dot_bound(count, magnitudes.iter().sum());
            let bound = analysis.bound(count, terms.iter().map(|&term| analysis.size(term)).sum());
            assert!(error(&terms) < bound / 20.0 && bound < worst_case);
            assert!(error(&magnitudes) < worst_case * analysis.share_of_worst_case(2 * count) / 10.0);
        }
    }
}
