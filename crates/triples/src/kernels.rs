use rankproof_numerics::{BackendError, Memory};

use crate::inputs::Orbitals;
use crate::layout::Layout;
use crate::slices::TileSlices;
use crate::tiles::Tile;
use crate::{Shape, Terms};

pub(crate) type Values<K> = <<K as Kernels>::Memory as Memory>::Slice<f64>;
pub(crate) type Buffer<K> = <<K as Kernels>::Memory as Memory>::Buffer<f64>;

/// What a backend computes for one tile of triples. Only [`Triples`](crate::Triples) calls it.
///
/// Its methods may return with work still queued, and panic on buffers that are too short.
pub trait Kernels: Clone {
    /// Where its operands live.
    type Memory: Memory;
    /// What it keeps for one set of inputs.
    type Prepared;

    /// How it wants its slices.
    const LAYOUT: Layout;

    /// Its memory.
    fn memory(&self) -> &Self::Memory;

    /// The bytes of that memory that are not in use.
    fn free_bytes(&self) -> Result<u64, BackendError>;

    /// Makes ready for the tiles of one shape.
    fn prepare(&self, shape: Shape, orbitals: Orbitals) -> Result<Self::Prepared, BackendError>;

    /// The doubles of scratch that [`energies`](Self::energies) needs.
    fn scratch_len(&self, shape: Shape) -> usize;

    /// Computes the tile's products, whatever `products` held.
    fn multiply(
        &self,
        tile: &Tile,
        slices: &TileSlices<Self::Memory>,
        terms: Terms,
        products: &mut Values<Self>,
    ) -> Result<(), BackendError>;

    /// Permutes and adds the products, to the W of each triple in turn.
    fn assemble(
        &self,
        prepared: &Self::Prepared,
        tile: &Tile,
        products: &Values<Self>,
        w: &mut Values<Self>,
    ) -> Result<(), BackendError>;

    /// Computes the energy of each triple, from a W with the bits that the other two methods give.
    fn energies(
        &self,
        prepared: &mut Self::Prepared,
        tile: &Tile,
        slices: &TileSlices<Self::Memory>,
        scratch: &mut Values<Self>,
        energies: &mut Values<Self>,
    ) -> Result<(), BackendError>;
}
