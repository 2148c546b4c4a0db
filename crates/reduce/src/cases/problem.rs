use std::cell::{OnceCell, RefCell};
use std::ops::Range;

use anyhow::Result;
use rankproof_harness::Placement;
use rankproof_numerics::{Host, Memory, threads};
use rankproof_ranks::{Group, Partition, deadline};

use super::{Fields, Pass};
use crate::reference::Partial;
use crate::{Block, Reduction, Rescale};

/// The original's width, for its sixth-order stencils.
pub(super) const GHOSTS: usize = 3;
/// The host holds about this many cells of a field at a time.
const SLAB_CELLS: usize = 1 << 21;

/// This rank's share of the fields, and what the reference makes of it.
pub(super) struct Problem<'a> {
    pub group: Group,
    fields: &'a Fields,
    seed: u64,
    own: [Range<usize>; 3],
    reductions: Vec<Reduction>,
    /// One for each of `reductions`.
    expected: OnceCell<Vec<Partial>>,
    /// The second passes that have been asked for.
    rescaled: RefCell<Vec<(Reduction, Rescale, Partial)>>,
}

impl<'a> Problem<'a> {
    /// For the reductions of `passes`.
    pub fn new(placement: &Placement, fields: &'a Fields, passes: &[Pass]) -> Self {
        let (group, shape) = (placement.group.clone(), fields.shape());
        let cuts = cuts(shape, group.size());
        let place = [group.rank() / cuts[2] / cuts[1], group.rank() / cuts[2] % cuts[1], group.rank() % cuts[2]];
        let own = std::array::from_fn(|axis| Partition::even(shape[axis], cuts[axis]).range(place[axis]));
        let own = if own.iter().any(Range::is_empty) { Default::default() } else { own };
        let is_needed = |reduction: &Reduction| passes.iter().any(|pass| pass.reductions().contains(reduction));
        let reductions = Reduction::ALL.into_iter().filter(is_needed).collect();
        Self {
            group,
            fields,
            seed: placement.seed,
            own,
            reductions,
            expected: OnceCell::new(),
            rescaled: RefCell::default(),
        }
    }

    fn extents(&self) -> [usize; 3] {
        self.own.each_ref().map(Range::len)
    }

    /// How many fields the reductions read.
    pub fn components(&self) -> usize {
        self.reductions.iter().map(|reduction| reduction.components()).fold(1, usize::max)
    }

    pub fn block(&self) -> Block {
        Block::ghosted(self.extents(), GHOSTS).expect("the whole grid fits")
    }

    /// This rank's cells of one field, among ghost cells of NaN.
    pub fn upload<M: Memory>(&self, memory: &M, component: usize) -> Result<M::Buffer<f64>> {
        let [_, rows, columns] = self.extents();
        let [padded_planes, padded_rows, padded_columns] = self.extents().map(|extent| extent + 2 * GHOSTS);
        let plane_len = padded_rows * padded_columns;
        let mut field = memory.zeros(padded_planes.saturating_mul(plane_len))?;
        memory.fill(&mut field, f64::NAN)?;
        // The host holds a slab of each field for the reference, and here one with its ghosts.
        let slab_len = self.slabs().next().map_or(0, |[planes, ..]| planes.len() * plane_len);
        Host.require(((self.components() + 1) * slab_len * size_of::<f64>()) as u64)?;
        let (mut start, mut padded) = (GHOSTS * plane_len, Vec::new());
        for slab in self.slabs() {
            let cells = self.fields.read(component, &slab, self.seed);
            padded.resize(slab[0].len() * plane_len, f64::NAN);
            threads::for_pieces(&mut padded, plane_len, |first, planes| {
                let sources = cells.chunks(rows * columns).skip(first / plane_len);
                for (plane, cells) in planes.chunks_mut(plane_len).zip(sources) {
                    for (row, cells) in plane.chunks_mut(padded_columns).skip(GHOSTS).zip(cells.chunks(columns)) {
                        row[GHOSTS..][..columns].copy_from_slice(cells);
                    }
                }
            });
            memory.write(&padded, &mut field[start..start + padded.len()])?;
            start += padded.len();
        }
        Ok(field)
    }

    /// The reference on this rank's cells, in the first pass or in a second.
    pub fn expected(&self, reduction: Reduction, rescale: Option<Rescale>) -> Partial {
        let Some(rescale) = rescale else {
            let place =
                self.reductions.iter().position(|&known| known == reduction).expect("a pass has this reduction");
            return self.expected.get_or_init(|| self.reference(&self.reductions, None))[place].clone();
        };
        let mut known = self.rescaled.borrow_mut();
        if let Some((.., partial)) = known.iter().find(|known| (known.0, known.1) == (reduction, rescale)) {
            return partial.clone();
        }
        known.push_mut((reduction, rescale, self.reference(&[reduction], Some(rescale)).remove(0))).2.clone()
    }

    /// The reference on all cells. Collective.
    pub fn expected_result(&self, reduction: Reduction) -> Partial {
        let first_pass = self.expected(reduction, None).across(&self.group);
        match Rescale::after(reduction, first_pass.value()) {
            None => first_pass,
            rescale => self.expected(reduction, rescale).across(&self.group),
        }
    }

    /// It reads the cells afresh, so it knows nothing of ghosts and strides.
    fn reference(&self, reductions: &[Reduction], rescale: Option<Rescale>) -> Vec<Partial> {
        let of_no_cells = reductions.iter().map(|&reduction| Partial::of_pass(reduction, rescale, [&[]; 3])).collect();
        self.slabs().fold(of_no_cells, |so_far: Vec<_>, slab| {
            let read = |component| self.fields.read(component, &slab, self.seed);
            let cells: Vec<_> = (0..self.components()).map(read).collect();
            let cells = std::array::from_fn(|component| &cells[component % cells.len()][..]);
            let add = |(so_far, &reduction)| so_far + Partial::of_pass(reduction, rescale, cells);
            so_far.into_iter().zip(reductions).map(add).collect()
        })
    }

    /// This rank's cells, a few planes at a time.
    fn slabs(&self) -> impl Iterator<Item = [Range<usize>; 3]> {
        let [planes, rows, columns] = self.own.clone();
        let thickness = SLAB_CELLS.div_ceil((rows.len() * columns.len()).max(1));
        planes.clone().step_by(thickness).map(move |start| {
            deadline::progress_to(start - planes.start, planes.len());
            [start..planes.end.min(start + thickness), rows.clone(), columns.clone()]
        })
    }
}

/// Into how many parts each axis is cut, so that the largest block, with its ghosts, is smallest.
/// Of equals, it is the one with the longest rows.
fn cuts(shape: [usize; 3], ranks: usize) -> [usize; 3] {
    let divisors = |number: usize| (1..=number).filter(move |&divisor| number.is_multiple_of(divisor));
    let with_columns = |columns| divisors(ranks / columns).map(move |rows| [ranks / columns / rows, rows, columns]);
    let volume = |cuts: &[usize; 3]| {
        (0..3).map(|axis| shape[axis].div_ceil(cuts[axis]) + 2 * GHOSTS).fold(1, usize::saturating_mul)
    };
    divisors(ranks).flat_map(with_columns).min_by_key(volume).expect("1 divides every number")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_compact_for_any_rank_count() {
        assert_eq!(
            [1, 2, 5, 8, 12].map(|ranks| cuts([120; 3], ranks)),
            [[1; 3], [2, 1, 1], [5, 1, 1], [2; 3], [3, 2, 2]]
        );
        assert_eq!(cuts([1, 2, 100], 7), [1, 1, 7]);
    }
}
