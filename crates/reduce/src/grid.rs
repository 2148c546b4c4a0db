use std::ops::Index;

use rankproof_numerics::Peak;
use rankproof_ranks::{Group, Tallier, Tally};

use crate::{Block, Error, Field, Kernels, Kind, Reduction};

/// The cells of all ranks, ready to be reduced.
///
/// Every reduction is collective, makes one pass over the cells and one exchange, allocates nothing,
/// and gives its result on all ranks. A rank that fails gets the error and makes the others' results
/// NaN, so that none is stranded or misled.
pub struct Grid<K> {
    kernels: K,
    tallier: Tallier,
    block: Block,
    cells: usize,
}

/// All ten results, in the order of [`Reduction::ALL`]. A [`Reduction`] indexes them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Results(pub [f64; 10]);

impl Index<Reduction> for Results {
    type Output = f64;

    fn index(&self, reduction: Reduction) -> &f64 {
        &self.0[reduction.place()]
    }
}

/// Sees this rank's tallies before the ranks' are merged.
pub(crate) type Tap<'a> = &'a mut dyn FnMut(&mut [Tally]);

impl<K: Kernels> Grid<K> {
    /// The grid to which each rank of `group` brings its `block`. Collective.
    pub fn new(group: &Group, kernels: &K, block: Block) -> Result<Self, Error> {
        match group.total(block.cells()) {
            0 => Err(Error::Empty),
            cells => Ok(Self { kernels: kernels.clone(), tallier: Tallier::new(group), block, cells }),
        }
    }

    /// The number of cells on all ranks.
    pub fn cells(&self) -> usize {
        self.cells
    }

    /// One reduction of a scalar field.
    pub fn scalar(&self, kind: Kind, field: &Field<K>) -> Result<f64, Error> {
        self.tapped_one(Reduction::Scalar(kind), [field; 3], &mut |_| {})
    }

    /// One reduction of a vector field.
    pub fn vector(&self, kind: Kind, components: [&Field<K>; 3]) -> Result<f64, Error> {
        self.tapped_one(Reduction::Vector(kind), components, &mut |_| {})
    }

    /// The five reductions of a vector field, and the five of its first component.
    pub fn all(&self, components: [&Field<K>; 3]) -> Result<Results, Error> {
        self.tapped_all(components, &mut |_| {})
    }

    pub(crate) fn tapped_one(&self, reduction: Reduction, fields: [&Field<K>; 3], tap: Tap) -> Result<f64, Error> {
        let own = self.kernels.one(reduction, &self.block, fields).map(|tally| [tally]);
        self.merge([reduction], own, tap).map(|[value]| value)
    }

    pub(crate) fn tapped_all(&self, fields: [&Field<K>; 3], tap: Tap) -> Result<Results, Error> {
        self.merge(Reduction::ALL, self.kernels.all(&self.block, fields), tap).map(Results)
    }

    fn merge<const N: usize>(
        &self,
        reductions: [Reduction; N],
        own: Result<[Tally; N], Error>,
        tap: Tap,
    ) -> Result<[f64; N], Error> {
        let (mut tallies, outcome) = match own {
            Ok(tallies) => (tallies, Ok(())),
            Err(error) => (reductions.map(|_| Tally { sum: f64::NAN.into(), peak: Peak::of(f64::NAN) }), Err(error)),
        };
        tap(&mut tallies);
        self.tallier.merge(&mut tallies);
        outcome.map(|()| std::array::from_fn(|place| reductions[place].kind().finish(&tallies[place], self.cells)))
    }
}
