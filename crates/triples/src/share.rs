use std::ops::Range;

use rankproof_numerics::{BackendError, Memory};
use rankproof_ranks::{Group, deadline};

use crate::inputs::Orbitals;
use crate::kernels::{Buffer, Values};
use crate::slices::Slices;
use crate::tiles::{Plan, Tile};
use crate::{Inputs, Kernels, Options, Shape, Terms};

/// One rank's tiles, with their operands in a backend's memory.
pub(crate) struct Share<'a, K: Kernels> {
    pub kernels: K,
    pub prepared: K::Prepared,
    pub plan: Plan,
    pub own_triples: Range<usize>,
    pub slices: Slices<'a, K::Memory>,
}

impl Plan {
    pub fn new(group: &Group, shape: Shape, options: &Options) -> Self {
        let triples = options.first_triples.unwrap_or(usize::MAX).min(shape.triples());
        Self { shape, triples, rank: group.rank(), ranks: group.size() }
    }
}

impl<'a, K: Kernels> Share<'a, K> {
    /// Allocate all else first: by default, the slices may take half of what is free.
    pub fn new(
        kernels: &K,
        inputs: &'a dyn Inputs,
        plan: Plan,
        slice_bytes: Option<u64>,
        mirrored: bool,
    ) -> Result<Self, BackendError> {
        let prepared = kernels.prepare(plan.shape, Orbitals::read(inputs))?;
        let budget = slice_bytes.map_or_else(|| kernels.free_bytes().map(|free| free / 2), Ok)?;
        let slices = Slices::new(kernels.memory(), inputs, K::LAYOUT, plan, budget, mirrored)?;
        Ok(Self { kernels: kernels.clone(), prepared, plan, own_triples: plan.own_triples(), slices })
    }

    pub fn multiply(&mut self, tile: &Tile, terms: Terms, products: &mut Values<K>) -> Result<(), BackendError> {
        self.kernels.multiply(tile, &self.slices.fetch(tile)?, terms, products)
    }

    pub fn report_progress(&self, done: &Tile) {
        deadline::progress_to(done.first + done.count - self.own_triples.start, self.own_triples.len());
    }
}

/// Brings the W of a tile's triples to the host.
pub(crate) struct Assembler<K: Kernels> {
    w: Buffer<K>,
    host: <K::Memory as Memory>::Staging,
}

impl<K: Kernels> Assembler<K> {
    pub fn new(share: &Share<K>) -> Result<Self, BackendError> {
        let (memory, shape) = (share.kernels.memory(), share.plan.shape);
        let len = shape.tile_edge().pow(3).min(share.own_triples.len()) * shape.cube();
        Ok(Self { w: memory.zeros(len)?, host: memory.staging(len)? })
    }

    pub fn assemble(&mut self, share: &Share<K>, tile: &Tile, products: &Values<K>) -> Result<&[f64], BackendError> {
        let (memory, len) = (share.kernels.memory(), tile.count * tile.shape.cube());
        memory.fill(&mut self.w[0..len], f64::NAN)?;
        share.kernels.assemble(&share.prepared, tile, products, &mut self.w[0..len])?;
        memory.read(&self.w[0..len], &mut self.host[..len])?;
        share.report_progress(tile);
        Ok(&self.host[..len])
    }
}
