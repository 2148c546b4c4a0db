//! Checks every element of W without computing it.
//!
//! For random u, v and w, Σ uᵢ·vⱼ·wₖ·W(i,j,k) follows from the slices, each projected first. That costs
//! a triple 6·(No + Nv) products, where W costs No³ times as many.

use std::collections::HashMap;
use std::ops::{Add, Mul};

use rankproof_numerics::bounds::{LEAST_MAGNITUDE, dot_bound};
use rankproof_numerics::projection::{Residue, odd_weight, project_integers, real_weight};
use rankproof_numerics::{Comparison, Seeded};
use rayon::prelude::*;

use super::factors::Factors;
use crate::products::ORDERS;
use crate::reference::Bounded;
use crate::tiles::Tile;

/// The arithmetic of a projection.
pub(super) trait Number: Copy + Default + Send + Sync + Add<Output = Self> + Mul<Output = Self> {
    type Weight: Copy + Send + Sync;

    fn random(data: Seeded, index: usize) -> Self::Weight;

    fn of(weight: Self::Weight) -> Self;

    fn dot(weights: &[Self::Weight], values: &[f64]) -> Self;

    /// A value to report, and what it should be, after at most `roundings` on either side.
    fn outcome(self, expected: Self, roundings: usize) -> (f64, Bounded);
}

/// A rounded sum, beside the sum of its terms' magnitudes.
#[derive(Clone, Copy, Default)]
pub(super) struct Real {
    value: f64,
    magnitude: f64,
}

impl Add for Real {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { value: self.value + other.value, magnitude: self.magnitude + other.magnitude }
    }
}

impl Mul for Real {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self { value: self.value * other.value, magnitude: self.magnitude * other.magnitude }
    }
}

impl Number for Real {
    type Weight = f64;

    fn random(data: Seeded, index: usize) -> f64 {
        real_weight(data, index)
    }

    fn of(value: f64) -> Self {
        Self { value, magnitude: value.abs() }
    }

    fn dot(weights: &[f64], values: &[f64]) -> Self {
        // Separate sums do not wait for each other.
        const LANES: usize = 4;
        let ((weights, last_weights), (values, last_values)) =
            (weights.as_chunks::<LANES>(), values.as_chunks::<LANES>());
        let (mut sums, mut magnitudes) = ([0.0; LANES], [0.0; LANES]);
        for (weights, values) in weights.iter().zip(values) {
            for lane in 0..LANES {
                sums[lane] += weights[lane] * values[lane];
                magnitudes[lane] += (weights[lane] * values[lane]).abs();
            }
        }
        let last = last_weights.iter().zip(last_values).map(|(weight, value)| Self::of(weight * value));
        sum(last) + Self { value: sums.iter().sum(), magnitude: magnitudes.iter().sum::<f64>() + LEAST_MAGNITUDE }
    }

    fn outcome(self, expected: Self, roundings: usize) -> (f64, Bounded) {
        (self.value, Bounded { value: expected.value, bound: dot_bound(roundings, expected.magnitude) })
    }
}

/// `None` comes of a value that is no exact integer.
#[derive(Clone, Copy)]
pub(super) struct Exact(Option<Residue>);

impl Default for Exact {
    fn default() -> Self {
        Self(Some(Residue::default()))
    }
}

impl Add for Exact {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.zip(other.0).map(|(left, right)| left + right))
    }
}

impl Mul for Exact {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self(self.0.zip(other.0).map(|(left, right)| left * right))
    }
}

impl Number for Exact {
    type Weight = Residue;

    fn random(data: Seeded, index: usize) -> Residue {
        odd_weight(data, index)
    }

    fn of(weight: Residue) -> Self {
        Self(Some(weight))
    }

    fn dot(weights: &[Residue], values: &[f64]) -> Self {
        Self(project_integers(weights, values))
    }

    /// A double cannot hold a residue, so the difference is reported.
    fn outcome(self, expected: Self, _: usize) -> (f64, Bounded) {
        (
            self.0.zip(expected.0).map_or(f64::NAN, |(actual, expected)| actual.0.abs_diff(expected.0) as f64),
            Bounded::default(),
        )
    }
}

fn sum<N: Number>(terms: impl Iterator<Item = N>) -> N {
    terms.fold(N::default(), N::add)
}

/// `values`, in C order, projected on one vector for each axis.
fn project<N: Number>(values: &[f64], weights: &[&[N::Weight]]) -> N {
    match weights {
        [] => unreachable!("there is an axis"),
        [last] => N::dot(last, values),
        [first, rest @ ..] => {
            let parts = values.chunks(values.len() / first.len());
            sum(first.iter().zip(parts).map(|(&weight, part)| N::of(weight) * project(part, rest)))
        }
    }
}

pub(super) struct Projector<'a, N: Number> {
    factors: Factors<'a>,
    /// For i, j and k.
    weights: [Vec<N::Weight>; 3],
    /// The projected terms of a single, by its orbital and its order's first two roles.
    singles: HashMap<(usize, [usize; 2]), Vec<N>>,
}

impl<'a, N: Number> Projector<'a, N> {
    pub fn new(factors: Factors<'a>, seed: u64) -> Self {
        let data = Seeded::new(seed, "projection");
        let weights =
            [0, 1, 2].map(|axis| (0..factors.shape.no).map(|index| N::random(data.child(axis), index)).collect());
        Self { factors, weights, singles: HashMap::new() }
    }

    /// One comparison for each triple.
    pub fn compare(&mut self, tile: &Tile, w: &[f64]) -> Comparison {
        let (shape, terms) = (self.factors.shape, self.factors.terms.count(self.factors.shape));
        self.project_new_singles(tile);
        let pairs = ORDERS.map(|[_, q, r]| {
            tile.map_pairs([q, r], |left, right| -> Vec<N> {
                self.factors.of_pair(left, right).chunks(shape.no).map(|term| N::dot(&self.weights[r], term)).collect()
            })
        });
        let outcomes = tile.map_triples(|number, triple| {
            let expected = sum(ORDERS.into_iter().zip(&pairs).map(|([p, q, r], pairs)| {
                let pair = &pairs[tile.place_of_pair([q, r], triple)];
                sum(self.singles[&(triple[p], [p, q])].iter().zip(pair).map(|(&left, &right)| left * right))
            }));
            let w = &w[number * shape.cube()..][..shape.cube()];
            // On both sides a term passes through W's sum and those over i, j and k.
            project::<N>(w, &self.weights.each_ref().map(Vec::as_slice)).outcome(expected, 6 * terms + 3 * shape.no)
        });
        let actual: Vec<f64> = outcomes.iter().map(|&(actual, _)| actual).collect();
        Comparison::within(&actual, |number| (outcomes[number].1.value, outcomes[number].1.bound))
    }

    fn project_new_singles(&mut self, tile: &Tile) {
        for p in 0..3 {
            let others = [(p + 1) % 3, (p + 2) % 3];
            let is_new = |&orbital: &usize| !self.singles.contains_key(&(orbital, [p, others[0]]));
            let project_both = |orbital| {
                let project = |term: &[f64]| others.map(|q| project::<N>(term, &[&self.weights[p], &self.weights[q]]));
                let terms = self.factors.of_single(orbital, project);
                [0, 1].map(|other| ((orbital, [p, others[other]]), terms.iter().map(|both| both[other]).collect()))
            };
            let new: Vec<_> =
                tile.blocks[p].range().into_par_iter().filter(is_new).flat_map_iter(project_both).collect();
            self.singles.extend(new);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tiles::Plan;
    use crate::{Generated, Shape, Terms, reference};

    const SHAPE: Shape = Shape { no: 4, nv: 11 };

    /// The reference's W passes, and `damage` to any one element fails the triple that has it.
    fn assert_caught<N: Number>(inputs: &Generated, damage: fn(f64) -> f64) {
        let plan = Plan { shape: SHAPE, triples: SHAPE.triples(), rank: 0, ranks: 1 };
        for terms in [Terms::Holes, Terms::Particles, Terms::Both] {
            let mut projector = Projector::<N>::new(Factors { inputs, shape: SHAPE, terms }, 3);
            for (number, tile) in plan.tiles().enumerate() {
                let w = tile.map_triples(|_, triple| reference::w(inputs, SHAPE, triple, terms));
                let mut w: Vec<f64> = w.iter().flatten().map(|element| element.value).collect();
                assert!(projector.compare(&tile, &w).passed());
                let victim = 37 * number % w.len();
                w[victim] = damage(w[victim]);
                let comparison = projector.compare(&tile, &w);
                assert_eq!((comparison.bad, comparison.first_bad.unwrap().index), (1, victim / SHAPE.cube()));
            }
        }
    }

    #[test]
    fn any_change_to_an_integer_is_caught() {
        for damage in [f64::next_up, |value| value + 1.0, |_| f64::NAN, |_| 1e300] {
            assert_caught::<Exact>(&Generated::integers(SHAPE, 1), damage);
        }
    }

    #[test]
    fn a_small_change_to_a_real_is_caught() {
        for damage in [|value| value + 1e-9, |_| f64::NAN] {
            assert_caught::<Real>(&Generated::reals(SHAPE, 1), damage);
        }
    }
}
