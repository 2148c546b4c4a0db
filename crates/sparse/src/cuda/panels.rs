//! What `auto` does when scattered rows read an x that is larger than the GPU's cache.
//!
//! The columns are cut into panels whose part of x fits, and each panel is one pass that goes on from
//! the y of the last. Short rows are summed in column order, so that changes none of their bits.
//! Longer rows stay whole, in a pass of their own.

use std::ops::Range;

use rankproof_numerics::BackendError;

use crate::Csr;
use crate::tree::SHORT_ROW;

/// Data that all multiprocessors read is held twice in the L2 cache, and the matrix streams through it.
const USABLE_CACHE_PERCENT: usize = 35;
/// Up to here, the misses cost less than the passes.
const TOLERATED_CACHE_PERCENT: usize = 55;
/// Each pass reads and writes y once more, which only this many entries in a row pay for.
const LEAST_ENTRIES_PER_ROW: usize = 3;

/// The columns of each panel. There are none if the matrix gains nothing from them.
pub(super) fn plan(rows: &Csr, cache_bytes: usize) -> Vec<Range<usize>> {
    let [fitting_columns, tolerated_columns] =
        [USABLE_CACHE_PERCENT, TOLERATED_CACHE_PERCENT].map(|percent| cache_bytes * percent / 100 / size_of::<f64>());
    let count = rows.column_count().div_ceil(fitting_columns);
    let dense_enough = rows.entry_count() >= count * LEAST_ENTRIES_PER_ROW * rows.row_count();
    if rows.column_count() <= tolerated_columns || !dense_enough || rows.typical_span() < fitting_columns / 2 {
        return Vec::new();
    }
    let width = rows.column_count().div_ceil(count);
    (0..count).map(|panel| panel * width..(panel + 1) * width).collect()
}

/// The entries of the short rows that lie in `columns`.
pub(super) fn short_rows(rows: &Csr, columns: &Range<usize>) -> Result<Csr, BackendError> {
    let part = |row| {
        let first_from =
            |column| rows.entries(row).start + rows.row(row).0.partition_point(|&used| (used as usize) < column);
        if is_long(rows, row) { 0..0 } else { first_from(columns.start)..first_from(columns.end) }
    };
    rows.select(rows.row_count(), rows.column_count(), part, |column| column)
}

/// The other rows.
pub(super) fn long_rows(rows: &Csr) -> Result<Csr, BackendError> {
    let part = |row| if is_long(rows, row) { rows.entries(row) } else { 0..0 };
    rows.select(rows.row_count(), rows.column_count(), part, |column| column)
}

pub(super) fn is_long(rows: &Csr, row: usize) -> bool {
    rows.entries(row).len() > SHORT_ROW
}
