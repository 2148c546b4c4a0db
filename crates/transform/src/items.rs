use crate::plan::Plan;

/// Consecutive items of a batch, with all that belongs to them. What the operation lacks is empty.
#[derive(Debug, Default)]
pub(crate) struct Items<'a> {
    pub count: usize,
    /// Empty if the items lie in `results`, to be replaced.
    pub matrices: &'a [f64],
    pub weights: &'a [f64],
    pub results: &'a mut [f64],
    /// For the number of the worker that takes each item, if that is wanted.
    pub takers: &'a mut [usize],
}

impl<'a> Items<'a> {
    /// Splits off up to `most` items from the front.
    pub fn take(&mut self, plan: &Plan, most: usize) -> Self {
        const INSIDE: &str = "the part is no longer than the whole";
        let count = most.min(self.count);
        self.count -= count;
        let part = |each: usize, whole: usize| ..whole.min(count * each);
        Self {
            count,
            matrices: self.matrices.split_off(part(plan.item_len(), self.matrices.len())).expect(INSIDE),
            weights: self.weights.split_off(part(plan.weights_len(), self.weights.len())).expect(INSIDE),
            results: self.results.split_off_mut(part(plan.result_len(), self.results.len())).expect(INSIDE),
            takers: self.takers.split_off_mut(part(1, self.takers.len())).expect(INSIDE),
        }
    }

    /// The matrices, wherever they lie.
    pub fn input(&self) -> &[f64] {
        if self.matrices.is_empty() { self.results } else { self.matrices }
    }
}
