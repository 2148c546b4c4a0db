//! Exact sums and peaks of all ranks in one exchange.

use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::slice;

use mpi::collective::UnsafeUserOperation;
use mpi::datatype::{MutView, UserDatatype, View};
use mpi::traits::*;
use rankproof_numerics::{ExactSum, Peak};

use crate::Group;
use crate::deadline::in_mpi;

/// The words of a sum, then a peak.
type Record = [i64; ExactSum::WORDS + 1];

/// A sum and a maximum, which any order of merging leaves the same.
#[derive(Clone, Debug)]
pub struct Tally {
    /// The sum.
    pub sum: ExactSum,
    /// The maximum.
    pub peak: Peak,
}

impl Default for Tally {
    fn default() -> Self {
        Self { sum: ExactSum::default(), peak: Peak::NONE }
    }
}

impl std::ops::Add for Tally {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { sum: self.sum + other.sum, peak: self.peak.max(other.peak) }
    }
}

/// Merges the [`Tally`]s of a group's ranks. MPI's own operations would need one exchange for the
/// sums and another for the peaks.
pub struct Tallier {
    group: Group,
    /// One rank has nothing to merge.
    handles: ManuallyDrop<Option<(UserDatatype, UnsafeUserOperation)>>,
}

impl Tallier {
    /// Not collective.
    pub fn new(group: &Group) -> Self {
        let handles = (group.size() > 1).then(|| {
            let record = UserDatatype::contiguous(ExactSum::WORDS as i32 + 1, &i64::equivalent_datatype());
            // SAFETY: the operation is only ever applied to records.
            (record, unsafe { UnsafeUserOperation::commutative(merge_records) })
        });
        Self { group: group.clone(), handles: ManuallyDrop::new(handles) }
    }

    /// Replaces each tally by that of all ranks. Collective; it allocates nothing.
    pub fn merge<const N: usize>(&self, tallies: &mut [Tally; N]) {
        let Some((record, operation)) = &*self.handles else { return };
        let own: [Record; N] = tallies.each_ref().map(|tally| {
            let mut record = [tally.peak.0; _];
            record[..ExactSum::WORDS].copy_from_slice(&tally.sum.words());
            record
        });
        let mut merged = own;
        // SAFETY: both buffers hold N records.
        let (from, mut to) = unsafe {
            (
                View::with_count_and_datatype(own.as_flattened(), N as i32, record),
                MutView::with_count_and_datatype(merged.as_flattened_mut(), N as i32, record),
            )
        };
        in_mpi(|| self.group.with_others().all_reduce_into(&from, &mut to, operation));
        *tallies = merged.map(|[words @ .., peak]| Tally { sum: ExactSum::from_words(words), peak: Peak(peak) });
    }
}

/// # Safety
/// `from` and `to` point to `count` records each, and do not overlap.
unsafe extern "C" fn merge_records(
    from: *mut c_void,
    to: *mut c_void,
    count: *mut c_int,
    _: *mut mpi::ffi::MPI_Datatype,
) {
    // SAFETY: the caller answers for the pointers.
    let (from, to): (&[Record], &mut [Record]) = unsafe {
        (slice::from_raw_parts(from.cast(), *count as usize), slice::from_raw_parts_mut(to.cast(), *count as usize))
    };
    for ([words @ .., peak], [total_words @ .., total_peak]) in from.iter().zip(to) {
        total_words.iter_mut().zip(words).for_each(|(total, word)| *total += word);
        *total_peak = *peak.max(total_peak);
    }
}

impl Drop for Tallier {
    fn drop(&mut self) {
        // Freeing after MPI has ended is an error.
        if !mpi::environment::is_finalized() {
            // SAFETY: the handles are not used again.
            unsafe { ManuallyDrop::drop(&mut self.handles) }
        }
    }
}
