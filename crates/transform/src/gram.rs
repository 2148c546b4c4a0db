use rankproof_numerics::{BackendError, Host, Memory};
use rankproof_ranks::{Group, Reduction};

use crate::error::check_length;
use crate::items::Items;
use crate::plan::{Operators, Plan};
use crate::workers::WorkerPool;
use crate::{Error, Op, Workers, cpu};

/// S = Σᵢ Mᵢᵀ·diag(dᵢ)·Mᵢ, for items of one shape and weights of any sign.
///
/// S starts at zero, stays with the workers until it is asked for, and is exactly symmetric. Asking
/// does not change it.
pub struct Gram {
    pub(crate) pool: WorkerPool,
    /// This rank's part, on its way to the others.
    pub(crate) own: Vec<f64>,
}

/// Sees this rank's part of S before the ranks' parts are added.
pub(crate) type Tap<'a> = &'a mut dyn FnMut(&mut [f64]) -> Result<(), BackendError>;

impl Gram {
    /// For items of so many rows and columns. S has as many rows as they have columns.
    pub fn new(workers: Workers, item: [usize; 2]) -> Result<Self, Error> {
        let plan = Plan::new(Op::Gram, None, item, None)?;
        Ok(Self { own: Host.zeros(plan.sum_len())?, pool: WorkerPool::new(workers, plan, Operators::default())? })
    }

    /// Adds each item of `batch`, with one of the `weights` for each of its rows.
    pub fn add(&mut self, batch: &[f64], weights: &[f64]) -> Result<(), Error> {
        let count = self.pool.plan.count(batch.len())?;
        check_length("the weights", weights.len(), count, [self.pool.plan.n, 1])?;
        self.pool.run(Items { count, matrices: batch, weights, ..Items::default() })
    }

    /// Adds one item. Call it from many threads, so that their copies and products overlap; the
    /// bits of S then depend on the order in which they come.
    pub fn add_one(&self, item: &[f64], weights: &[f64]) -> Result<(), Error> {
        let Plan { n, x, .. } = self.pool.plan;
        check_length("the item", item.len(), 1, [n, x])?;
        check_length("the weights", weights.len(), 1, [n, 1])?;
        self.pool.run_one(Items { count: 1, matrices: item, weights, ..Items::default() })
    }

    /// Writes S over this rank's items. It needs no MPI.
    pub fn local_sum(&mut self, s: &mut [f64]) -> Result<(), Error> {
        self.check_sum_length(s)?;
        self.pool.read_sum(|_| true, s)
    }

    /// Writes S over the items of all ranks, on each of them. Collective; if it fails, it does on all.
    pub fn sum(&mut self, group: &Group, s: &mut [f64]) -> Result<(), Error> {
        self.tapped_sum(group, s, &mut |_| Ok(()))
    }

    /// Sets S, and the workers' shares, back to zero.
    pub fn clear(&mut self) -> Result<(), Error> {
        self.pool.clear()
    }

    /// Each worker's name, such as `gpu 0` or `cpu 3`, and how many items it has added.
    pub fn shares(&self) -> impl Iterator<Item = (&str, usize)> {
        self.pool.shares()
    }

    pub(crate) fn tapped_sum(&mut self, group: &Group, s: &mut [f64], tap: Tap) -> Result<(), Error> {
        if group.size() == 1 {
            self.local_sum(s)?;
            return Ok(tap(s)?);
        }
        let read = self.check_sum_length(s).and_then(|()| self.pool.read_sum(|_| true, &mut self.own));
        group.agree(read.and_then(|()| Ok(tap(&mut self.own)?)))?;
        group.reduce_into(&self.own, s, Reduction::Sum);
        // MPI may add the ranks in one order here and in another there.
        cpu::mirror(s, self.pool.plan.x);
        Ok(())
    }

    fn check_sum_length(&self, s: &[f64]) -> Result<(), Error> {
        check_length("S", s.len(), 1, [self.pool.plan.x; 2])
    }
}
