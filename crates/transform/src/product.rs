use crate::error::check_length;
use crate::items::Items;
use crate::plan::{Operators, Plan};
use crate::workers::WorkerPool;
use crate::{Error, Matrix, Op, Workers};

/// Mᵢ·R or (L·Mᵢ)·R, for items of one shape. The operators are copied to the workers once.
///
/// Ranks need not talk: each transforms its own items.
pub struct Product {
    pub(crate) pool: WorkerPool,
}

impl Product {
    /// Mᵢ·R, for items of so many rows and columns.
    pub fn right(workers: Workers, item: [usize; 2], right: Matrix) -> Result<Self, Error> {
        let plan = Plan::new(Op::Right, None, item, Some(right.shape))?;
        Ok(Self { pool: WorkerPool::new(workers, plan, Operators { left: &[], right: right.values })? })
    }

    /// (L·Mᵢ)·R, for items of so many rows and columns.
    pub fn left_right(workers: Workers, left: Matrix, item: [usize; 2], right: Matrix) -> Result<Self, Error> {
        let plan = Plan::new(Op::LeftRight, Some(left.shape), item, Some(right.shape))?;
        Ok(Self { pool: WorkerPool::new(workers, plan, Operators { left: left.values, right: right.values })? })
    }

    /// The rows and columns of an item's result.
    pub fn result_shape(&self) -> [usize; 2] {
        [self.pool.plan.p, self.pool.plan.y]
    }

    /// Writes the result of each item of `batch`.
    pub fn apply(&mut self, batch: &[f64], results: &mut [f64]) -> Result<(), Error> {
        let count = self.pool.plan.count(batch.len())?;
        check_length("the results", results.len(), count, self.result_shape())?;
        self.pool.run(Items { count, matrices: batch, results, ..Items::default() })
    }

    /// Replaces each item of `batch` by its result. The operators must be square.
    pub fn apply_in_place(&mut self, batch: &mut [f64]) -> Result<(), Error> {
        self.check_in_place()?;
        self.pool.run(Items { count: self.pool.plan.count(batch.len())?, results: batch, ..Items::default() })
    }

    /// Writes the result of one item. Call it from many threads, so that their copies and products overlap.
    pub fn apply_one(&self, item: &[f64], result: &mut [f64]) -> Result<(), Error> {
        check_length("the item", item.len(), 1, self.item_shape())?;
        check_length("the result", result.len(), 1, self.result_shape())?;
        self.pool.run_one(Items { count: 1, matrices: item, results: result, ..Items::default() })
    }

    /// As [`apply_one`](Self::apply_one), but the result replaces the item.
    pub fn apply_one_in_place(&self, item: &mut [f64]) -> Result<(), Error> {
        self.check_in_place()?;
        check_length("the item", item.len(), 1, self.item_shape())?;
        self.pool.run_one(Items { count: 1, results: item, ..Items::default() })
    }

    /// Each worker's name, such as `gpu 0` or `cpu 3`, and how many items it has done.
    pub fn shares(&self) -> impl Iterator<Item = (&str, usize)> {
        self.pool.shares()
    }

    fn item_shape(&self) -> [usize; 2] {
        [self.pool.plan.n, self.pool.plan.x]
    }

    fn check_in_place(&self) -> Result<(), Error> {
        let (item, result) = (self.item_shape(), self.result_shape());
        if item == result { Ok(()) } else { Err(Error::NotInPlace { item, result }) }
    }
}
