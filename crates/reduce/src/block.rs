use std::cmp::Reverse;
use std::ops::Range;

use crate::Error;

/// Where one rank's cells lie in each of its fields. All other elements, such as ghost cells, are
/// never read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub(crate) first: usize,
    /// No result depends on the order of the cells, so the axes are sorted by falling stride, and
    /// joined where one continues another. Unused ones come first, with an extent of 1.
    pub(crate) extents: [usize; 3],
    pub(crate) strides: [usize; 3],
    span: usize,
}

impl Block {
    /// A plain slice of `len` cells.
    pub fn contiguous(len: usize) -> Self {
        Self { first: 0, extents: [1, 1, len], strides: [0, 0, 1], span: len }
    }

    /// The interior of an array in C order that has `ghosts` more cells on each side of each axis.
    /// For Fortran order, reverse the extents.
    pub fn ghosted(extents: [usize; 3], ghosts: usize) -> Result<Self, Error> {
        // A size that saturates is refused by `strided`.
        let [_, rows, columns] = extents.map(|extent| extent.saturating_add(ghosts.saturating_mul(2)));
        let strides = [rows.saturating_mul(columns), columns, 1];
        let first = strides.iter().fold(0usize, |first, stride| first.saturating_add(stride.saturating_mul(ghosts)));
        Self::strided(first, extents, strides)
    }

    /// Cell (i, j, k) is element `first + i·strides[0] + j·strides[1] + k·strides[2]`.
    pub fn strided(first: usize, extents: [usize; 3], strides: [usize; 3]) -> Result<Self, Error> {
        if extents.contains(&0) {
            return Ok(Self::contiguous(0));
        }
        let mut axes: [_; 3] = std::array::from_fn(|axis| (extents[axis], strides[axis]));
        let reach =
            |span: usize, &(extent, stride): &(usize, usize)| span.saturating_add((extent - 1).saturating_mul(stride));
        let span = axes.iter().fold(first.saturating_add(1), reach);
        if span.max(extents.into_iter().fold(1, usize::saturating_mul)) > isize::MAX as usize / size_of::<f64>() {
            return Err(Error::TooLarge(extents));
        }
        axes.sort_unstable_by_key(|&(_, stride)| Reverse(stride));
        let mut block = Self { first, extents: [1; 3], strides: [0; 3], span };
        let mut used = 0;
        for (extent, stride) in axes.into_iter().filter(|&(extent, _)| extent > 1) {
            if used == 0 || block.strides[used - 1] != extent * stride {
                used += 1;
            }
            block.extents[used - 1] *= extent;
            block.strides[used - 1] = stride;
        }
        block.extents.rotate_left(used);
        block.strides.rotate_left(used);
        Ok(block)
    }

    /// The number of cells.
    pub fn cells(&self) -> usize {
        self.extents.iter().product()
    }

    /// The least length of a field: one past the last cell.
    pub fn span(&self) -> usize {
        self.span
    }

    /// The block cut in two along its slowest axis.
    pub(crate) fn halves(&self) -> [Self; 2] {
        let axis = self.extents.iter().position(|&extent| extent > 1).unwrap_or(0);
        let extent = self.extents[axis];
        [0..extent / 2, extent / 2..extent].map(|half| {
            let mut extents = self.extents;
            extents[axis] = half.len();
            Self::strided(self.first + half.start * self.strides[axis], extents, self.strides)
                .expect("a part fits where the whole does")
        })
    }

    /// These of the cells, as runs along the fastest axis.
    pub(crate) fn runs(&self, cells: Range<usize>) -> Runs {
        let ([_, rows, columns], strides) = (self.extents.map(|extent| extent.max(1)), self.strides);
        let place = [cells.start / columns / rows, cells.start / columns % rows, cells.start % columns];
        Runs { first: self.first, rows, columns, strides, place, left: cells.len() }
    }
}

/// Cells that lie a fixed number of elements apart.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Run {
    pub first: usize,
    pub len: usize,
    pub stride: usize,
}

pub(crate) struct Runs {
    first: usize,
    rows: usize,
    columns: usize,
    strides: [usize; 3],
    place: [usize; 3],
    left: usize,
}

impl Runs {
    /// The next run, of one to `most` cells.
    #[inline(always)]
    pub fn next(&mut self, most: usize) -> Option<Run> {
        let [plane, row, column] = self.place;
        let len = most.min(self.left).min(self.columns - column);
        self.left -= len;
        self.place = match (column + len < self.columns, row + 1 < self.rows) {
            (true, _) => [plane, row, column + len],
            (false, true) => [plane, row + 1, 0],
            (false, false) => [plane + 1, 0, 0],
        };
        let [plane_stride, row_stride, stride] = self.strides;
        let first = self.first + plane * plane_stride + row * row_stride + column * stride;
        (len > 0).then_some(Run { first, len, stride })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn axes_that_continue_each_other_are_joined() {
        assert_eq!(Block::ghosted([3, 4, 5], 0), Ok(Block::contiguous(60)));
        assert_eq!(Block::strided(0, [3, 4, 5], [1, 3, 12]), Ok(Block::contiguous(60)));
        assert_eq!(Block::strided(0, [3, 4, 5], [100, 5, 1]).unwrap().extents, [1, 3, 20]);
    }

    #[test]
    fn sizes_that_overflow_are_refused() {
        assert!(Block::ghosted([1 << 32; 3], 3).is_err());
        assert!(Block::ghosted([1; 3], usize::MAX).is_err());
        assert!(Block::strided(0, [1 << 32; 3], [0; 3]).is_err());
    }

    proptest! {
        #[test]
        fn runs_visit_each_cell_once(extents in [0..5usize, 0..5, 0..5], strides in [0..9usize, 0..9, 0..9], cut: usize) {
            let block = Block::strided(7, extents, strides).unwrap();
            let [first, second] = block.halves();
            let cut = cut % (first.cells() + 1);
            let mut visited = Vec::new();
            for mut runs in [first.runs(0..cut), first.runs(cut..first.cells()), second.runs(0..second.cells())] {
                while let Some(run) = runs.next(3) {
                    visited.extend((0..run.len).map(|cell| run.first + cell * run.stride));
                }
            }
            let mut expected = vec![7];
            for (extent, stride) in extents.into_iter().zip(strides) {
                expected = (0..extent).flat_map(|step| expected.iter().map(move |start| start + step * stride)).collect();
            }
            visited.sort_unstable();
            expected.sort_unstable();
            prop_assert_eq!(block.span(), expected.last().map_or(0, |last| last + 1));
            prop_assert_eq!(visited, expected);
        }
    }
}
