use rankproof_ranks::{Group, Partition, Reduction};

use crate::Csr;

/// This rank's rows of a matrix that was read or generated.
#[derive(Clone, Debug, PartialEq)]
pub struct Rows {
    /// Which rank has which rows.
    pub partition: Partition,
    /// This rank's, with global column numbers.
    pub local: Csr,
}

impl Rows {
    /// A partition of x to go with it: that of the rows if the matrix is square, and else even.
    pub fn column_partition(&self) -> Partition {
        if self.local.column_count() == self.partition.total() {
            self.partition.clone()
        } else {
            Partition::even(self.local.column_count(), self.partition.parts())
        }
    }
}

/// Deals `row_count` rows in blocks of equal work: one unit for each row and each entry. Collective.
///
/// Every rank lists some of the entries, as a row and a count. They are tallied by runs of rows, so
/// that no rank holds an array as long as the matrix.
pub(crate) fn deal_rows(group: &Group, row_count: usize, entries: impl Iterator<Item = (usize, usize)>) -> Partition {
    const RUNS_PER_RANK: usize = 256;
    if group.size() == 1 {
        return Partition::even(row_count, 1);
    }
    let shift = row_count.div_ceil(RUNS_PER_RANK * group.size()).next_power_of_two().ilog2();
    let mut own = vec![0; row_count.div_ceil(1 << shift)];
    entries.for_each(|(row, count)| own[row >> shift] += count as u64);
    let mut weights = vec![0; own.len()];
    group.reduce_into(&own, &mut weights, Reduction::Sum);
    weights.iter_mut().for_each(|weight| *weight += 1 << shift);
    Partition::balanced(row_count, group.size(), 1 << shift, &weights)
}
