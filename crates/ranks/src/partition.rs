use std::ops::Range;

use crate::Group;

/// Indices from 0, dealt to the ranks in contiguous blocks, in rank order. A block may be empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partition {
    /// The start of each block, then the total.
    bounds: Vec<usize>,
}

impl Partition {
    /// Blocks of these lengths.
    pub fn from_counts(counts: impl IntoIterator<Item = usize>) -> Self {
        let mut bounds = vec![0];
        for count in counts {
            bounds.push(bounds[bounds.len() - 1] + count);
        }
        Self { bounds }
    }

    /// Blocks whose lengths differ by at most one, the longer ones first.
    pub fn even(total: usize, parts: usize) -> Self {
        Self::from_counts((0..parts).map(|part| total / parts + usize::from(part < total % parts)))
    }

    /// Blocks of nearly equal weight. `weights` has one for each run of `granule` indices.
    pub fn balanced(total: usize, parts: usize, granule: usize, weights: &[u64]) -> Self {
        let total_weight: u128 = weights.iter().map(|&weight| u128::from(weight)).sum();
        let mut bounds = vec![0];
        let mut before = 0;
        for (run, &weight) in weights.iter().enumerate() {
            // A run belongs to the part in which its middle lies.
            let doubled_middle = 2 * before + u128::from(weight);
            let part = (doubled_middle * parts as u128 / (2 * total_weight).max(1)) as usize;
            bounds.resize(part.min(parts - 1) + 1, (run * granule).min(total));
            before += u128::from(weight);
        }
        bounds.resize(parts + 1, total);
        Self { bounds }
    }

    /// The partition in which each rank owns the `count` that it gives. Collective.
    pub fn gathered(group: &Group, count: usize) -> Self {
        Self::from_counts(group.all_gather(&count))
    }

    /// The number of blocks.
    pub fn parts(&self) -> usize {
        self.bounds.len() - 1
    }

    /// The number of indices.
    pub fn total(&self) -> usize {
        self.bounds[self.parts()]
    }

    /// The indices of one block.
    pub fn range(&self, part: usize) -> Range<usize> {
        self.bounds[part]..self.bounds[part + 1]
    }

    /// The indices of each block.
    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> + '_ {
        self.bounds.windows(2).map(|pair| pair[0]..pair[1])
    }

    /// The block that holds `index`.
    pub fn owner(&self, index: usize) -> usize {
        self.bounds.partition_point(|&start| start <= index) - 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(partition: &Partition) -> Vec<usize> {
        partition.ranges().map(|range| range.len()).collect()
    }

    #[test]
    fn more_parts_than_indices_leaves_the_last_empty() {
        assert_eq!(counts(&Partition::even(2, 4)), [1, 1, 0, 0]);
    }

    #[test]
    fn empty_blocks_own_nothing() {
        let partition = Partition::from_counts([0, 2, 0, 1]);
        assert_eq!([0, 1, 2].map(|index| partition.owner(index)), [1, 1, 3]);
    }

    #[test]
    fn a_heavy_run_gets_a_part_to_itself() {
        assert_eq!(counts(&Partition::balanced(9, 2, 2, &[8, 2, 2, 2, 2])), [2, 7]);
        assert_eq!(counts(&Partition::balanced(0, 3, 1, &[])), [0, 0, 0]);
    }
}
