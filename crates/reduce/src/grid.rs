use std::ops::Index;

use rankproof_numerics::Peak;
use rankproof_ranks::{Group, Tallier, Tally};

use crate::{Block, Error, Field, Kernels, Kind, Reduction, Rescale};

/// The cells of all ranks, ready to be reduced.
///
/// Every reduction is collective, makes one pass over the cells and one exchange, allocates nothing,
/// and gives its result on all ranks. A rank that fails gets the error and makes the others' results
/// NaN, so that none is stranded or misled. A root of squares that comes out infinite, or below 2⁻⁴⁰⁰,
/// takes a second pass and exchange.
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

/// Sees each tally of this rank before the ranks' are merged. One of a second pass comes with its [`Rescale`].
pub(crate) type Tap<'a> = &'a mut dyn FnMut(Reduction, Option<Rescale>, &mut Tally);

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
        self.tapped_one(Reduction::Scalar(kind), [field; 3], &mut |_, _, _| {})
    }

    /// One reduction of a vector field.
    pub fn vector(&self, kind: Kind, components: [&Field<K>; 3]) -> Result<f64, Error> {
        self.tapped_one(Reduction::Vector(kind), components, &mut |_, _, _| {})
    }

    /// The five reductions of a vector field, and the five of its first component.
    pub fn all(&self, components: [&Field<K>; 3]) -> Result<Results, Error> {
        self.tapped_all(components, &mut |_, _, _| {})
    }

    pub(crate) fn tapped_one(&self, reduction: Reduction, fields: [&Field<K>; 3], tap: Tap) -> Result<f64, Error> {
        let own = self.kernels.one(reduction, &self.block, fields).map(|tally| [tally]);
        self.complete([reduction], fields, own, tap).map(|[value]| value)
    }

    pub(crate) fn tapped_all(&self, fields: [&Field<K>; 3], tap: Tap) -> Result<Results, Error> {
        self.complete(Reduction::ALL, fields, self.kernels.all(&self.block, fields), tap).map(Results)
    }

    /// The results, from this rank's first pass and any second ones. All ranks have the same values, so
    /// they make the same passes, even after one of them has failed.
    fn complete<const N: usize>(
        &self,
        reductions: [Reduction; N],
        fields: [&Field<K>; 3],
        first_pass: Result<[Tally; N], Error>,
        tap: Tap,
    ) -> Result<[f64; N], Error> {
        let (mut values, mut outcome) = self.merge(reductions, None, first_pass, tap);
        for (value, reduction) in values.iter_mut().zip(reductions) {
            if let Some(rescale) = Rescale::after(reduction, *value) {
                let own = self.kernels.rescaled(reduction, rescale, &self.block, fields).map(|tally| [tally]);
                let ([rescaled], second_outcome) = self.merge([reduction], Some(rescale), own, tap);
                (*value, outcome) = (rescale.undo(rescaled), outcome.and(second_outcome));
            }
        }
        outcome.map(|()| values)
    }

    fn merge<const N: usize>(
        &self,
        reductions: [Reduction; N],
        rescale: Option<Rescale>,
        own: Result<[Tally; N], Error>,
        tap: Tap,
    ) -> ([f64; N], Result<(), Error>) {
        let (mut tallies, outcome) = match own {
            Ok(tallies) => (tallies, Ok(())),
            Err(error) => (reductions.map(|_| Tally { sum: f64::NAN.into(), peak: Peak::of(f64::NAN) }), Err(error)),
        };
        reductions.iter().zip(&mut tallies).for_each(|(&reduction, tally)| tap(reduction, rescale, tally));
        self.tallier.merge(&mut tallies);
        (std::array::from_fn(|place| reductions[place].kind().finish(&tallies[place], self.cells)), outcome)
    }
}
