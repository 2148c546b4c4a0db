use std::borrow::Cow;

use rankproof_numerics::{Array, BackendError, ExactSum, Memory};

use crate::{Csr, Error, Format, Storage};

/// This rank's block of a vector: a `[f64]` on the CPU, a `DeviceSlice<f64>` on a GPU.
pub type Vector<K> = <<K as Kernels>::Memory as Memory>::Slice<f64>;

/// What a backend computes on one rank. Its methods panic on lengths that do not match.
pub trait Kernels: Clone {
    /// Where its vectors live.
    type Memory: Memory;
    /// One rank's rows, ready to multiply.
    type Block;

    /// The formats that it has.
    const FORMATS: &[Format] = &Format::ALL;

    /// Its memory.
    fn memory(&self) -> &Self::Memory;

    /// Converts `rows`, and also gives the least bytes of them that a product reads.
    fn convert(&self, rows: Cow<Csr>, storage: Storage) -> Result<(Self::Block, usize), Error>;

    /// y ← A·x.
    fn multiply(&self, a: &mut Self::Block, x: &Vector<Self>, y: &mut Vector<Self>) -> Result<(), BackendError>;

    /// `to[i]` ← `from[indices[i]]`.
    fn gather(
        &self,
        indices: &Indices<Self::Memory>,
        from: &Vector<Self>,
        to: &mut Vector<Self>,
    ) -> Result<(), BackendError>;

    /// `to[indices[i]]` ← `from[i]`.
    fn scatter(
        &self,
        indices: &Indices<Self::Memory>,
        from: &Vector<Self>,
        to: &mut Vector<Self>,
    ) -> Result<(), BackendError>;

    /// The sum of the `terms` of `v`.
    fn sum(&self, v: &Vector<Self>, terms: Terms<Vector<Self>>) -> Result<ExactSum, BackendError>;

    /// Updates `v` with one fused multiply-add for each element.
    fn update(&self, update: Update, alpha: f64, v: &mut Vector<Self>, w: &Vector<Self>) -> Result<(), BackendError>;
}

/// What is summed for each element of v. Every operation in a term is rounded.
pub enum Terms<'a, V: ?Sized> {
    /// vᵢ.
    Values,
    /// vᵢ·wᵢ.
    Products(&'a V),
    /// (scale·vᵢ)², for a power of two.
    Squares(f64),
}

/// An update in place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Update {
    /// v ← α·v + w.
    ScaleAdd,
    /// v ← v + α·w.
    AddScale,
}

/// Places in a vector, kept in a backend's memory.
pub struct Indices<M: Memory> {
    places: M::Buffer<u32>,
    /// One past the largest.
    end: usize,
}

impl<M: Memory> Indices<M> {
    pub(crate) fn new(memory: &M, places: &[u32]) -> Result<Self, BackendError> {
        Ok(Self { places: memory.upload(places)?, end: places.iter().max().map_or(0, |&last| last as usize + 1) })
    }

    /// The places. It panics unless they lie in `indexed` and there is one for each of `listed`.
    pub(crate) fn checked(&self, indexed: &M::Slice<f64>, listed: &M::Slice<f64>) -> &M::Slice<u32> {
        assert!(self.end <= indexed.len() && self.places.len() == listed.len(), "the indices do not fit the vectors");
        &self.places
    }
}
