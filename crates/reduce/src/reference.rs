//! The definitions, cell by cell, with big integers for the sums and the standard library's `exp`.

use std::ops::{Add, Range};

use rankproof_harness::ReferenceSum;
use rankproof_numerics::bounds::{dot_bound, power_of_two};
use rankproof_numerics::{Comparison, threads};
use rankproof_ranks::Group;

use crate::{Kind, Reduction, Rescale};

/// No `rms-exp` in this range comes from a second pass, whichever `exp` computed it.
const ONE_PASS: Range<f64> = power_of_two(-399)..power_of_two(479);

/// The term of one cell. A scalar reduction reads only the first component.
pub fn term(reduction: Reduction, [x, y, z]: [f64; 3]) -> f64 {
    let squares = |x: f64, y: f64, z: f64| (x * x + y * y) + z * z;
    match reduction {
        Reduction::Scalar(Kind::Max | Kind::Min | Kind::Sum) => x,
        Reduction::Scalar(Kind::Rms) => x * x,
        Reduction::Scalar(Kind::RmsExp) => x.exp() * x.exp(),
        Reduction::Vector(Kind::Max | Kind::Min | Kind::Sum) => squares(x, y, z).sqrt(),
        Reduction::Vector(Kind::Rms) => squares(x, y, z),
        Reduction::Vector(Kind::RmsExp) => squares(x.exp(), y.exp(), z.exp()),
    }
}

/// One reduction of some of the cells. Adding two joins their cells.
#[derive(Clone, Debug)]
pub struct Partial {
    kind: Kind,
    rescale: Option<Rescale>,
    cells: usize,
    /// The maximum or minimum, if that is the kind.
    pub extreme: f64,
    /// The sum of the terms, for the other kinds.
    pub sum: ReferenceSum,
}

impl Partial {
    /// Of no cells.
    pub fn empty(kind: Kind) -> Self {
        let extreme = if kind == Kind::Max { f64::NEG_INFINITY } else { f64::INFINITY };
        Self { kind, rescale: None, cells: 0, extreme, sum: ReferenceSum::default() }
    }

    /// Of every element of `fields`.
    pub fn of(reduction: Reduction, fields: [&[f64]; 3]) -> Self {
        Self::of_pass(reduction, None, fields)
    }

    /// The same in a first pass, or with a `rescale` in a second.
    pub fn of_pass(reduction: Reduction, rescale: Option<Rescale>, [x, y, z]: [&[f64]; 3]) -> Self {
        let (kind, cells) = (reduction.kind(), x.len());
        let empty = Self { rescale, ..Self::empty(kind) };
        let term = |cell: usize| {
            let cell = [x[cell], y[cell], z[cell]];
            term(reduction, rescale.map_or(cell, |Rescale { shift, factor }| cell.map(|f| (f + shift) * factor)))
        };
        if kind.is_extreme() {
            let pick = |left, right| pick(kind, left, right);
            let extreme =
                threads::fold(cells, threads::LIGHT_WORK, |piece| piece.map(term).fold(empty.extreme, pick), pick);
            Self { cells, extreme, ..empty }
        } else {
            Self { cells, sum: ReferenceSum::of(cells, term), ..empty }
        }
    }

    /// Of the cells of all ranks. Collective.
    pub fn across(&self, group: &Group) -> Self {
        let extremes = group.all_gather(&self.extreme.to_bits()).into_iter().map(f64::from_bits);
        Self {
            kind: self.kind,
            rescale: self.rescale,
            cells: group.total(self.cells),
            extreme: extremes.fold(self.extreme, |left, right| pick(self.kind, left, right)),
            sum: self.sum.across(group),
        }
    }

    /// How far a backend's rounded sum may lie from this one. Only `exp` leaves any room.
    ///
    /// Two exponentials within 1 ulp differ by 2ε and their squares by 4ε. Rounding the squares, the
    /// two additions and the sum adds ε each, and one more ε covers the higher orders. The three
    /// squares of a cell may also differ by a subnormal step each.
    pub fn sum_bound(&self) -> f64 {
        let underflow = 3.0 * self.cells as f64 * f64::from_bits(1);
        if self.kind == Kind::RmsExp { dot_bound(9, self.sum.round()) + underflow } else { 0.0 }
    }

    /// The result.
    pub fn value(&self) -> f64 {
        let value = if self.kind.is_extreme() { self.extreme } else { self.finish(self.sum.round()) };
        self.rescale.map_or(value, |Rescale { shift, factor }| value * (-shift).exp() / factor)
    }

    /// Holds a backend's `result` against this one.
    pub fn compare(&self, result: f64) -> Comparison {
        match self.kind {
            Kind::RmsExp => within_up_to_overflow(result, self.value(), self.value_bound()),
            _ => Comparison::same_bits(&[result], |_| self.value()),
        }
    }

    /// How far a backend's result may lie from this one: a larger sum never gives a smaller result.
    pub fn value_bound(&self) -> f64 {
        if self.kind != Kind::RmsExp {
            return 0.0;
        }
        if !ONE_PASS.contains(&self.value()) {
            // The root halves the sum's 9ε. The mean and the root add 1.5ε, e^±512 and its product 3ε.
            return dot_bound(9, self.value());
        }
        let (sum, slack) = (self.sum.round(), self.sum_bound());
        let [low, high] = [sum - slack, sum + slack].map(|sum| self.finish(sum.clamp(0.0, f64::MAX)));
        (self.value() - low).max(high - self.value())
    }

    fn finish(&self, sum: f64) -> f64 {
        if self.kind == Kind::Sum { sum } else { (sum / self.cells as f64).sqrt() }
    }
}

impl Add for Partial {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            kind: self.kind,
            rescale: self.rescale,
            cells: self.cells + other.cells,
            extreme: pick(self.kind, self.extreme, other.extreme),
            sum: self.sum + other.sum,
        }
    }
}

/// Within `bound` of the largest double, one `exp` may overflow where the other does not.
pub(crate) fn within_up_to_overflow(actual: f64, expected: f64, bound: f64) -> Comparison {
    let [actual, expected] = [actual, expected].map(|value| if value == f64::INFINITY { f64::MAX } else { value });
    Comparison::within(&[actual], |_| (expected, bound))
}

fn pick(kind: Kind, left: f64, right: f64) -> f64 {
    match kind {
        _ if left.is_nan() || right.is_nan() => f64::NAN,
        Kind::Max => std::cmp::max_by(left, right, f64::total_cmp),
        _ => std::cmp::min_by(left, right, f64::total_cmp),
    }
}
