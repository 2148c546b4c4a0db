//! The distributed evaluation, over any backend's [`Kernels`].

use ndarray::ArrayView3;
use rankproof_numerics::{Accumulator, Array, BackendError, ExactSum, Memory, threads};
use rankproof_ranks::Group;

use crate::kernels::{Buffer, Values};
use crate::share::{Assembler, Share};
use crate::slices::Slices;
use crate::tiles::{Plan, Tile};
use crate::{Error, Inputs, Kernels, Shape, Terms, validate};

/// The host waits for the triples' energies, and adds them, after this many or this many flops.
const PENDING_ENERGIES: usize = 1 << 18;
const PENDING_FLOPS: u64 = 1 << 41;

/// Choices that most callers leave alone.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Evaluate only this many triples, over all ranks: the first of a full run.
    pub first_triples: Option<usize>,
    /// The backend's memory that slices of the inputs may take, though one tile's are always held.
    /// The default is half of what is free; set it where ranks share a memory. What does not fit is streamed.
    pub slice_bytes: Option<u64>,
    /// Skip the pass over all values that [`validate`] makes.
    pub trust_values: bool,
}

/// E(T) of one set of inputs, ready to evaluate.
pub struct Triples<'a, K: Kernels> {
    group: Group,
    pub(crate) share: Share<'a, K>,
    scratch: Buffer<K>,
    pending: Buffer<K>,
    arrived: <K::Memory as Memory>::Staging,
}

/// What the suite does in the course of an evaluation.
pub(crate) trait Observer<K: Kernels> {
    fn before_tile(&mut self, _slices: &mut Slices<K::Memory>, _tile: &Tile) -> Result<(), BackendError> {
        Ok(())
    }

    /// The next triples' energies are about to be added.
    fn before_sum(&mut self, _energies: &mut Values<K>) -> Result<(), BackendError> {
        Ok(())
    }
}

impl<K: Kernels> Observer<K> for () {}

impl<'a, K: Kernels> Triples<'a, K> {
    /// Validates the inputs, allocates the workspace and loads this rank's slices. Collective.
    pub fn new(group: &Group, kernels: &K, inputs: &'a dyn Inputs) -> Result<Self, Error> {
        Self::with_options(group, kernels, inputs, Options::default())
    }

    /// As [`new`](Self::new). Only `slice_bytes` may differ among the ranks.
    pub fn with_options(group: &Group, kernels: &K, inputs: &'a dyn Inputs, options: Options) -> Result<Self, Error> {
        let shape = if options.trust_values { group.agree(Shape::of(inputs)) } else { validate(group, inputs) }?;
        let plan = Plan::new(group, shape, &options);
        let question = (shape.no, shape.nv, plan.triples);
        if group.any(group.broadcast(0, Some(question)) != question) {
            return Err(Error::Invalid("the ranks disagree on No, Nv or the number of triples".into()));
        }
        let share = || Share::new(kernels, inputs, plan, options.slice_bytes, false);
        group.agree(Self::around(group, kernels, plan, share).map_err(Error::from))
    }

    /// Allocates the workspace, then makes the share. Not collective.
    pub(crate) fn around(
        group: &Group,
        kernels: &K,
        plan: Plan,
        share: impl FnOnce() -> Result<Share<'a, K>, BackendError>,
    ) -> Result<Self, BackendError> {
        let memory = kernels.memory();
        let scratch_len = plan.tiles().next().map_or(0, |_| kernels.scratch_len(plan.shape));
        let pending_len = PENDING_ENERGIES.min(plan.triples);
        Ok(Self {
            group: group.clone(),
            scratch: memory.zeros(scratch_len)?,
            pending: memory.zeros(pending_len)?,
            arrived: memory.staging(pending_len)?,
            share: share()?,
        })
    }

    /// E(T), in the unit of the inputs, on every rank. Collective.
    pub fn energy(&mut self) -> Result<f64, Error> {
        let own = self.own_energy(&mut ()).map_err(Error::from);
        Ok(self.group.sum(&self.group.agree(own)?).round())
    }

    /// Whether this rank's slices exceed their memory, so that each evaluation reads the inputs again.
    pub fn is_streamed(&self) -> bool {
        self.share.slices.are_streamed
    }

    /// Calls `visit` with `[a, b, c]` and W(i,j,k) for each of this rank's triples. It allocates, and is
    /// not collective.
    pub fn for_each_w(
        &mut self,
        terms: Terms,
        mut visit: impl FnMut([usize; 3], ArrayView3<f64>),
    ) -> Result<(), Error> {
        Ok(self.for_each_tile(terms, |tile, w| {
            for (places, w) in tile.places().zip(w.chunks(tile.shape.cube())) {
                visit(tile.triple(places), ArrayView3::from_shape([tile.shape.no; 3], w).expect("W is a cube"));
            }
        })?)
    }

    pub(crate) fn for_each_tile(
        &mut self,
        terms: Terms,
        mut visit: impl FnMut(&Tile, &[f64]),
    ) -> Result<(), BackendError> {
        let Self { share, scratch, .. } = self;
        let memory = share.kernels.memory().clone();
        let longest = share.plan.tiles().map(|tile| tile.products_len()).max().unwrap_or(0);
        let mut larger = (scratch.len() < longest).then(|| memory.zeros(longest)).transpose()?;
        let (products, mut assembler) = (larger.as_mut().unwrap_or(scratch), Assembler::new(share)?);
        for tile in share.plan.tiles() {
            memory.fill(&mut products[0..tile.products_len()], f64::NAN)?;
            share.multiply(&tile, terms, products)?;
            visit(&tile, assembler.assemble(share, &tile, products)?);
        }
        Ok(())
    }

    /// The sum of this rank's triples' energies.
    pub(crate) fn own_energy(&mut self, observer: &mut impl Observer<K>) -> Result<ExactSum, BackendError> {
        let flops = Terms::Both.flops(self.share.plan.shape);
        let (mut total, mut pending) = (Accumulator::default(), 0);
        for tile in self.share.plan.tiles() {
            if pending + tile.count > self.pending.len() || pending as u64 > PENDING_FLOPS / flops {
                self.add_pending(std::mem::take(&mut pending), &mut total, observer)?;
            }
            let Share { kernels, prepared, slices, .. } = &mut self.share;
            observer.before_tile(slices, &tile)?;
            let energies = &mut self.pending[pending..pending + tile.count];
            kernels.energies(prepared, &tile, &slices.fetch(&tile)?, &mut self.scratch, energies)?;
            pending += tile.count;
            self.share.report_progress(&tile);
        }
        self.add_pending(pending, &mut total, observer)?;
        Ok(total.finish())
    }

    fn add_pending(
        &mut self,
        count: usize,
        total: &mut Accumulator,
        observer: &mut impl Observer<K>,
    ) -> Result<(), BackendError> {
        observer.before_sum(&mut self.pending[0..count])?;
        self.share.kernels.memory().read(&self.pending[0..count], &mut self.arrived[..count])?;
        threads::vectorized(
            #[inline(always)]
            || {
                for energies in self.arrived[..count].chunks(Accumulator::BATCH) {
                    total.add(energies.len(), |index| energies[index], || {});
                }
            },
        );
        Ok(())
    }

    /// Fills what an evaluation writes with NaN.
    #[cfg(feature = "suite")]
    pub(crate) fn poison(&mut self) -> Result<(), BackendError> {
        let memory = self.share.kernels.memory();
        memory.fill(&mut self.scratch, f64::NAN)?;
        memory.fill(&mut self.pending, f64::NAN)
    }
}
