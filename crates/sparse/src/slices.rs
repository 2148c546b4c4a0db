//! The layout that `auto` gives regular rows: for each slice of 32, the diagonals that it occupies.
//!
//! A large product is bound by memory, and this stores no column at all: slices with the same
//! diagonals share one list of them, which stays in the cache.

use std::collections::HashMap;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use rankproof_numerics::{BackendError, Host, Memory};
use rayon::prelude::*;

use crate::Csr;
use crate::tree::SHORT_ROW;

/// Slices and other rows take a launch each, which only this many sliced entries pay for.
const ENTRIES_WORTH_A_LAUNCH: usize = 1 << 21;

/// Slot s of row r of a slice is at (`first_slot` + s)·32 + r, on the diagonal `first_diagonal` + s.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub(crate) struct Slice {
    pub first_row: u32,
    pub first_slot: u32,
    pub first_diagonal: u32,
    pub width: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
pub(crate) struct Diagonal {
    /// Column minus row.
    pub offset: i32,
    /// Bit r is set if row r of the slice has an entry here.
    pub occupied_rows: u32,
}

#[derive(Clone, Debug)]
pub(crate) struct Slices {
    pub slices: Vec<Slice>,
    pub diagonals: Vec<Diagonal>,
    pub values: Vec<f64>,
    /// For each 32 rows, their place in `slices`, if they have one.
    pub places: Vec<Option<u32>>,
}

impl Slices {
    pub const ROWS: usize = 32;

    /// All slices if together they are smaller than the CSR; else those that are, unless they are too few to matter.
    pub fn new(rows: &Csr) -> Result<Option<Self>, BackendError> {
        let first_rows = (0..rows.row_count()).into_par_iter().step_by(Self::ROWS);
        let mut patterns: Vec<_> =
            first_rows.with_min_len(Self::ROWS).map(|first_row| pattern(rows, first_row)).collect();
        let slots = |patterns: &[Option<Vec<_>>]| patterns.iter().flatten().map(Vec::len).sum::<usize>();
        // A few slices that are larger than their rows are better than a second launch.
        if patterns.contains(&None) || slots(&patterns) > slots_in_bytes_of(rows, 0..rows.row_count()) {
            for (number, pattern) in patterns.iter_mut().enumerate() {
                pattern.take_if(|pattern| {
                    pattern.len() > slots_in_bytes_of(rows, rows_of_slice(rows, number * Self::ROWS))
                });
            }
            let sliced =
                patterns.iter().flatten().flatten().map(|diagonal| diagonal.occupied_rows.count_ones() as usize);
            if sliced.sum::<usize>() < ENTRIES_WORTH_A_LAUNCH {
                return Ok(None);
            }
        }
        let slots = slots(&patterns);
        if u32::try_from(slots).is_err() {
            return Ok(None);
        }
        let (mut slices, mut diagonals, mut places) = (Vec::new(), Vec::new(), vec![None; patterns.len()]);
        let (mut known, mut first_slot) = (HashMap::new(), 0);
        for (number, pattern) in patterns.iter().enumerate() {
            let Some(pattern) = pattern else { continue };
            let first_diagonal = *known.entry(bytemuck::cast_slice::<_, u8>(pattern)).or_insert_with(|| {
                diagonals.extend(pattern);
                (diagonals.len() - pattern.len()) as u32
            });
            places[number] = Some(slices.len() as u32);
            let width = pattern.len() as u32;
            slices.push(Slice { first_row: (number * Self::ROWS) as u32, first_slot, first_diagonal, width });
            first_slot += width;
        }
        let mut sliced = Self { slices, diagonals, values: Host.zeros(slots * Self::ROWS)?, places };
        sliced.copy_values(rows);
        Ok(Some(sliced))
    }

    fn copy_values(&mut self, rows: &Csr) {
        let mut rest = &mut self.values[..];
        let mut part_of =
            |slice: &Slice| rest.split_off_mut(..slice.width as usize * Self::ROWS).expect("the slots were counted");
        let parts: Vec<_> = self.slices.iter().map(|slice| (slice, part_of(slice))).collect();
        parts.into_par_iter().with_min_len(Self::ROWS).for_each(|(slice, values)| {
            let diagonals = &self.diagonals[slice.first_diagonal as usize..][..slice.width as usize];
            for (lane, row) in rows_of_slice(rows, slice.first_row as usize).enumerate() {
                let slots = (0..diagonals.len()).filter(|&slot| diagonals[slot].occupied_rows >> lane & 1 == 1);
                slots.zip(rows.row(row).1).for_each(|(slot, &value)| values[slot * Self::ROWS + lane] = value);
            }
        });
    }

    pub fn holds(&self, row: usize) -> bool {
        self.places[row / Self::ROWS].is_some()
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.slices[..]) + size_of_val(&self.diagonals[..]) + size_of_val(&self.values[..])
    }
}

fn rows_of_slice(rows: &Csr, first_row: usize) -> Range<usize> {
    first_row..rows.row_count().min(first_row + Slices::ROWS)
}

/// How many slots take the bytes that these rows take as CSR. A last, short slice counts as a full one would.
fn slots_in_bytes_of(rows: &Csr, part: Range<usize>) -> usize {
    let (entries, whole) =
        (rows.offsets()[part.end] - rows.offsets()[part.start], part.len().next_multiple_of(Slices::ROWS));
    let csr_bytes = (12.0 * entries as f64 * whole as f64 / part.len() as f64) as usize + 4 * whole;
    csr_bytes / (8 * Slices::ROWS + size_of::<Diagonal>())
}

/// The diagonals of the slice at `first_row`, in ascending order, unless they are over twice the size of its CSR.
fn pattern(rows: &Csr, first_row: usize) -> Option<Vec<Diagonal>> {
    let own = rows_of_slice(rows, first_row);
    // One thread sums a whole row, which is the tree of short rows only.
    let widest = (2 * slots_in_bytes_of(rows, own.clone())).min(SHORT_ROW);
    let mut diagonals: Vec<Diagonal> = Vec::new();
    for row in own {
        let mut slot = 0;
        for &column in rows.row(row).0 {
            let offset = column as i32 - row as i32;
            while diagonals.get(slot).is_some_and(|diagonal| diagonal.offset < offset) {
                slot += 1;
            }
            if diagonals.get(slot).is_none_or(|diagonal| diagonal.offset != offset) {
                if diagonals.len() == widest {
                    return None;
                }
                diagonals.insert(slot, Diagonal { offset, occupied_rows: 0 });
            }
            diagonals[slot].occupied_rows |= 1 << (row - first_row);
        }
    }
    Some(diagonals)
}
