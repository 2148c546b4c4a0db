use rankproof_numerics::{Array, Memory};
use rankproof_ranks::Tally;

use crate::{Block, Error, Reduction, Rescale};

/// This rank's part of a field: a `[f64]` on the CPU, a `DeviceSlice<f64>` on a GPU.
pub type Field<K> = <<K as Kernels>::Memory as Memory>::Slice<f64>;

/// What a backend computes on one rank, in one pass over the cells.
///
/// A maximum's tally has the peak of the terms, a minimum's the peak of the negated terms, and any
/// other their sum.
pub trait Kernels: Clone {
    /// Where its fields live.
    type Memory: Memory;

    /// Its memory.
    fn memory(&self) -> &Self::Memory;

    /// The tally of one reduction. A scalar one reads only the first field.
    fn one(&self, reduction: Reduction, block: &Block, fields: [&Field<Self>; 3]) -> Result<Tally, Error>;

    /// The same of rescaled cells, for a reduction that [`Rescale::after`] gives a second pass.
    fn rescaled(
        &self,
        reduction: Reduction,
        rescale: Rescale,
        block: &Block,
        fields: [&Field<Self>; 3],
    ) -> Result<Tally, Error>;

    /// The tallies of [`Reduction::ALL`].
    fn all(&self, block: &Block, fields: [&Field<Self>; 3]) -> Result<[Tally; 10], Error>;
}

/// Fails unless every cell of `block` lies inside each field.
pub(crate) fn check_lengths<A: Array<f64> + ?Sized>(block: &Block, fields: [&A; 3]) -> Result<(), Error> {
    match fields.into_iter().find(|field| field.len() < block.span()) {
        Some(short) => Err(Error::Length { needed: block.span(), actual: short.len() }),
        None => Ok(()),
    }
}

/// The tallies of two sets of cells together.
pub(crate) fn join<const N: usize>(first: [Tally; N], second: [Tally; N]) -> [Tally; N] {
    std::array::from_fn(|place| first[place].clone() + second[place].clone())
}
