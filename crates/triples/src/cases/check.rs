use rankproof_harness::Operands;
use rankproof_numerics::Comparison;
use rayon::prelude::*;

use super::projection::{Exact, Projector, Real};
use crate::tiles::{Plan, Tile};
use crate::{Inputs, Terms, reference};

/// Up to this many flops in all, every element of W is held against the plain reference.
const MOST_REFERENCE_FLOPS: u64 = 1 << 28;

/// Holds a backend's W against the inputs, tile by tile.
pub(super) struct WCheck<'a> {
    pub inputs: &'a dyn Inputs,
    pub plan: Plan,
    pub terms: Terms,
    method: Method<'a>,
}

enum Method<'a> {
    Elements(Operands),
    Integers(Projector<'a, Exact>),
    Reals(Projector<'a, Real>),
}

impl<'a> WCheck<'a> {
    pub fn new(inputs: &'a dyn Inputs, plan: Plan, terms: Terms, operands: Operands, seed: u64) -> Self {
        let method = match operands {
            _ if plan.triples as u64 <= MOST_REFERENCE_FLOPS / terms.flops(plan.shape) => Method::Elements(operands),
            Operands::Integers => Method::Integers(Projector::new(inputs, plan.shape, terms, seed)),
            Operands::Reals => Method::Reals(Projector::new(inputs, plan.shape, terms, seed)),
        };
        Self { inputs, plan, terms, method }
    }

    /// The name of the step. A bad projection has its triple's number, a bad element its place in the
    /// W of all triples.
    pub fn name(&self) -> &'static str {
        if matches!(self.method, Method::Elements(_)) { "W" } else { "projection of W" }
    }

    pub fn compare(&mut self, tile: &Tile, w: &[f64]) -> Comparison {
        let comparison = match &mut self.method {
            Method::Integers(projector) => projector.compare(tile, w),
            Method::Reals(projector) => projector.compare(tile, w),
            &mut Method::Elements(operands) => {
                let expected =
                    of_each_triple(tile, |_, triple| reference::w(self.inputs, tile.shape, triple, self.terms));
                let expected: Vec<_> = expected.into_iter().flatten().collect();
                let slack = f64::from(operands == Operands::Reals);
                Comparison::within(w, |index| (expected[index].value, slack * expected[index].bound))
            }
        };
        comparison.starting_at(tile.first * (comparison.compared / tile.count))
    }
}

/// `value(number in the tile, [a, b, c])` for each triple, on all threads.
pub(super) fn of_each_triple<T: Send>(tile: &Tile, value: impl Fn(usize, [usize; 3]) -> T + Sync) -> Vec<T> {
    let triples: Vec<_> = tile.places().map(|places| tile.triple(places)).collect();
    triples.into_par_iter().enumerate().map(|(number, triple)| value(number, triple)).collect()
}
