//! From entries in the file's order to each rank's rows.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use rankproof_numerics::{BackendError, Host, Memory};
use rankproof_ranks::{Group, Partition, deadline};
use rayon::prelude::*;

use super::Round;
use super::entries::Entry;
use super::header::Header;
use crate::csr::Run;
use crate::rows::deal_rows;
use crate::{Csr, Error, Rows};

pub(super) fn assemble(group: &Group, header: &Header, rounds: Vec<Round>) -> Result<Rows, Error> {
    let partition =
        deal_rows(group, header.rows, rounds.iter().flatten().flatten().map(|entry| (entry.row as usize, 1)));
    let batches = rounds.into_iter().flat_map(|round| route(group, &partition, round)).collect();
    let local = compress(batches, partition.range(group.rank()), header.columns);
    Ok(Rows { local: group.agree(local.map_err(Error::from))?, partition })
}

/// Sends one round's entries to the owners of their rows. They arrive in the file's order.
fn route(group: &Group, partition: &Partition, round: Round) -> Vec<Vec<Entry>> {
    if group.size() == 1 {
        return round;
    }
    let mut outgoing = vec![Vec::new(); group.size()];
    for entry in round.into_iter().flatten() {
        outgoing[partition.owner(entry.row as usize)].push(entry);
    }
    outgoing[group.rank()].shrink_to_fit();
    group.all_to_all(outgoing)
}

/// Entries in order, with the rows that they span, counted from this rank's first.
struct Batch {
    entries: Vec<Entry>,
    rows: Range<usize>,
}

/// A counting sort by row. Each thread takes a run of rows and reads the batches that reach into it.
fn compress(batches: Vec<Vec<Entry>>, own: Range<usize>, column_count: usize) -> Result<Csr, BackendError> {
    let rows_per_thread = own.len().div_ceil(rayon::current_num_threads()).max(1);
    let mut by_thread = vec![Vec::new(); own.len().div_ceil(rows_per_thread)];
    for batch in batches.into_par_iter().map(|entries| Arc::new(Batch::new(entries, own.start))).collect::<Vec<_>>() {
        let threads = batch.rows.start / rows_per_thread..batch.rows.end.div_ceil(rows_per_thread);
        threads.for_each(|thread| by_thread[thread].push(batch.clone()));
    }

    let mut lengths: Vec<usize> = Host.zeros(own.len() + 1)?;
    lengths[1..].par_chunks_mut(rows_per_thread).zip(&by_thread).enumerate().for_each(
        |(thread, (lengths, batches))| {
            let first = thread * rows_per_thread;
            batches
                .iter()
                .flat_map(|batch| batch.within(first..first + rows_per_thread))
                .for_each(|(row, _)| lengths[row] += 1);
        },
    );
    let mut rows = Csr::with_lengths(column_count, lengths)?;

    let (by_thread, has_duplicates) = (Mutex::new(by_thread), AtomicBool::new(false));
    rows.for_runs(rows_per_thread, |offsets, Run { rows, columns, values }| {
        let base = offsets[rows.start];
        let mut ends: Vec<usize> = offsets[rows.start + 1..=rows.end].iter().map(|offset| offset - base).collect();
        let batches =
            std::mem::take(&mut by_thread.lock().expect("no panic holds this lock")[rows.start / rows_per_thread]);
        // Freed from the last to the first, the batches give their pages back while the rows take new ones.
        for batch in batches.into_iter().rev() {
            batch.within(rows.clone()).rev().for_each(|(row, entry)| {
                ends[row] -= 1;
                (columns[ends[row]], values[ends[row]]) = (entry.column, entry.value);
            });
        }
        let mut scratch = Vec::new();
        for entries in rows.map(|row| offsets[row] - base..offsets[row + 1] - base) {
            if sort_row(&mut columns[entries.clone()], &mut values[entries], &mut scratch) {
                has_duplicates.store(true, Relaxed);
            }
        }
    });
    if has_duplicates.into_inner() {
        rows.merge_duplicates();
    }
    Ok(rows)
}

impl Batch {
    fn new(mut entries: Vec<Entry>, first_row: usize) -> Self {
        let (mut lowest, mut end) = (u32::MAX, 0);
        for entry in &mut entries {
            entry.row -= first_row as u32;
            (lowest, end) = (lowest.min(entry.row), end.max(entry.row + 1));
        }
        Self { entries, rows: lowest as usize..end as usize }
    }

    /// The entries of `rows`, each with its row counted from the first of them.
    fn within(&self, rows: Range<usize>) -> impl DoubleEndedIterator<Item = (usize, &Entry)> {
        deadline::progress();
        let shifted = self.entries.iter().map(move |entry| ((entry.row as usize).wrapping_sub(rows.start), entry));
        shifted.filter(move |&(row, _)| row < rows.end - rows.start)
    }
}

/// Sorts by column, keeping the order of duplicates, and says whether there are any.
fn sort_row(columns: &mut [u32], values: &mut [f64], scratch: &mut Vec<(u32, f64)>) -> bool {
    let ascend_strictly = |columns: &[u32]| columns.is_sorted_by(|left, right| left < right);
    if ascend_strictly(columns) {
        return false;
    }
    scratch.clear();
    scratch.extend(columns.iter().copied().zip(values.iter().copied()));
    scratch.sort_by_key(|&(column, _)| column);
    for (place, &entry) in scratch.iter().enumerate() {
        (columns[place], values[place]) = entry;
    }
    !ascend_strictly(columns)
}
