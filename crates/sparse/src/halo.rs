//! Splits a rank's rows into those that need only its own x and those that need the halo.
//!
//! Whole rows are split, never a row's entries, so each row is summed in one order on any rank count.

use std::borrow::Cow;
use std::ops::Range;

use rankproof_numerics::BackendError;
use rankproof_ranks::Partition;
use rayon::prelude::*;

use crate::Csr;

pub(crate) struct Split<'a> {
    /// All rows, with the boundary ones empty. Its columns index this rank's x.
    pub interior: Cow<'a, Csr>,
    /// The rows that reach past this rank's x.
    pub boundary_rows: Vec<u32>,
    /// Those rows alone. Its columns index `needed`.
    pub boundary: Csr,
    /// Every column that they use, this rank's own included, ascending.
    pub needed: Vec<u32>,
}

impl<'a> Split<'a> {
    pub fn new(rows: &'a Csr, owned: Range<usize>) -> Result<Self, BackendError> {
        let is_interior = |row: usize| {
            let columns = rows.row(row).0;
            [columns.first(), columns.last()].into_iter().flatten().all(|&column| owned.contains(&(column as usize)))
        };
        let owns_all = owned.len() == rows.column_count();
        let candidates = 0..if owns_all { 0 } else { rows.row_count() as u32 };
        let boundary_rows: Vec<u32> = candidates.into_par_iter().filter(|&row| !is_interior(row as usize)).collect();
        let used = ColumnSet::new(boundary_rows.iter().map(|&row| rows.row(row as usize).0));
        let needed = used.ascending();

        let of_boundary = |place: usize| rows.entries(boundary_rows[place] as usize);
        let boundary = rows.select(boundary_rows.len(), needed.len(), of_boundary, |column| used.place(column))?;
        let of_interior = |row| if is_interior(row) { rows.entries(row) } else { 0..0 };
        let interior = if owns_all {
            Cow::Borrowed(rows)
        } else {
            Cow::Owned(rows.select(rows.row_count(), owned.len(), of_interior, |column| column - owned.start as u32)?)
        };
        Ok(Self { interior, boundary_rows, boundary, needed })
    }

    /// For each rank, the places in its x of what this rank needs from it.
    pub fn requests(&self, columns: &Partition) -> Vec<Vec<u32>> {
        let first_from = |column: usize| self.needed.partition_point(|&needed| (needed as usize) < column);
        let request = |owned: Range<usize>| {
            let needed = &self.needed[first_from(owned.start)..first_from(owned.end)];
            needed.iter().map(|column| column - owned.start as u32).collect()
        };
        columns.ranges().map(request).collect()
    }
}

/// A bit for each column between the lowest and the highest, which is far less than sorting them takes.
struct ColumnSet {
    lowest: u32,
    words: Vec<u64>,
    /// How many columns lie before each word.
    before: Vec<u32>,
}

impl ColumnSet {
    fn new<'c>(rows: impl Iterator<Item = &'c [u32]> + Clone) -> Self {
        let lowest = rows.clone().filter_map(|row| row.first().copied()).min().unwrap_or(0);
        let highest = rows.clone().filter_map(|row| row.last().copied()).max().unwrap_or(0);
        let mut words = vec![0u64; ((highest - lowest) / u64::BITS + 1) as usize];
        for bit in rows.flatten().map(|column| column - lowest) {
            words[(bit / u64::BITS) as usize] |= 1 << (bit % u64::BITS);
        }
        let running = |count: &mut u32, word: &u64| Some(std::mem::replace(count, *count + word.count_ones()));
        Self { lowest, before: words.iter().scan(0, running).collect(), words }
    }

    fn place(&self, column: u32) -> u32 {
        let (word, bit) = (((column - self.lowest) / u64::BITS) as usize, (column - self.lowest) % u64::BITS);
        self.before[word] + (self.words[word] & ((1 << bit) - 1)).count_ones()
    }

    fn ascending(&self) -> Vec<u32> {
        let occupied =
            self.words.iter().zip((self.lowest..).step_by(u64::BITS as usize)).filter(|&(&word, _)| word != 0);
        occupied
            .flat_map(|(word, first)| {
                (0..u64::BITS).filter(move |bit| word >> bit & 1 == 1).map(move |bit| first + bit)
            })
            .collect()
    }
}
