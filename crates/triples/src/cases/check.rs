use rankproof_harness::Operands;
use rankproof_numerics::{Analysis, Comparison};

use super::factors::Factors;
use super::planes::PlaneProjector;
use super::projection::{Exact, Projector, Real};
use crate::tiles::{Plan, Tile};
use crate::{Inputs, Terms, reference};

/// Up to this many flops in all, every element of W is held against the plain reference.
const MOST_REFERENCE_FLOPS: u64 = 1 << 28;

/// From this No on, a plane has enough elements to show the size of its terms.
const FEWEST_FOR_PLANES: usize = 8;

/// Holds a backend's W against the inputs, tile by tile.
pub(super) struct WCheck<'a> {
    pub inputs: &'a dyn Inputs,
    pub plan: Plan,
    pub terms: Terms,
    method: Method<'a>,
}

enum Method<'a> {
    /// On integers there is no rounding to analyse.
    Elements(Option<Analysis>),
    Integers(Projector<'a, Exact>),
    Reals(Projector<'a, Real>),
    GeneratedReals(PlaneProjector<'a>),
}

impl<'a> WCheck<'a> {
    pub fn new(inputs: &'a dyn Inputs, plan: Plan, terms: Terms, operands: Operands, seed: u64) -> Self {
        let (factors, count) = (Factors { inputs, shape: plan.shape, terms }, 6 * terms.count(plan.shape));
        let analysis = (operands == Operands::Reals).then(|| Analysis::for_sum(inputs.is_generated(), count, count));
        let method = match analysis {
            _ if plan.triples as u64 <= MOST_REFERENCE_FLOPS / terms.flops(plan.shape) => Method::Elements(analysis),
            None => Method::Integers(Projector::new(factors, seed)),
            Some(_) if inputs.is_generated() && plan.shape.no >= FEWEST_FOR_PLANES => {
                Method::GeneratedReals(PlaneProjector::new(factors, seed))
            }
            Some(_) => Method::Reals(Projector::new(factors, seed)),
        };
        Self { inputs, plan, terms, method }
    }

    /// The name of the step. A bad projection has its triple's number, a bad element its place in the
    /// W of all triples.
    pub fn name(&self) -> &'static str {
        if matches!(self.method, Method::Elements(_) | Method::GeneratedReals(_)) { "W" } else { "projection of W" }
    }

    pub fn compare(&mut self, tile: &Tile, w: &[f64]) -> Comparison {
        let first_element = tile.first * tile.shape.cube();
        match &mut self.method {
            Method::Integers(projector) => projector.compare(tile, w).starting_at(tile.first),
            Method::Reals(projector) => projector.compare(tile, w).starting_at(tile.first),
            Method::GeneratedReals(projector) => projector.compare(tile, w).starting_at(first_element),
            &mut Method::Elements(analysis) => {
                let (shape, slack) = (tile.shape, f64::from(analysis.is_some()));
                let analysis = analysis.unwrap_or(Analysis::WorstCase);
                let expected = tile.map_triples(|_, triple| {
                    reference::planes_of_w(self.inputs, shape, triple, 0..shape.no, self.terms, analysis)
                });
                let expected: Vec<_> = expected.into_iter().flatten().collect();
                Comparison::within(w, |index| (expected[index].value, slack * expected[index].bound))
                    .starting_at(first_element)
            }
        }
    }
}
