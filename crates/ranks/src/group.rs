use std::fmt::Display;
use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytemuck::Pod;
use mpi::collective::SystemOperation;
use mpi::topology::{Color, SimpleCommunicator};
use mpi::traits::*;
use rankproof_numerics::ExactSum;

use crate::Transport;
use crate::deadline::in_mpi;

/// MPI counts are 32-bit, so longer data travels in pieces of this many elements.
pub(crate) const LONGEST_MESSAGE: usize = 1 << 27;

/// The ranks that compute together, on a communicator of their own.
///
/// Every method that involves other ranks is collective unless it says otherwise. Clones share the
/// communicator.
#[derive(Clone)]
pub struct Group {
    /// None for a process by itself, which needs no MPI.
    communicator: Option<Rc<Owned>>,
    rank: usize,
    size: usize,
    transport: Transport,
}

struct Owned(ManuallyDrop<SimpleCommunicator>);

impl Drop for Owned {
    fn drop(&mut self) {
        // Freeing after MPI has ended is an error, and in a panic the other ranks are elsewhere.
        if !mpi::environment::is_finalized() && !std::thread::panicking() {
            // SAFETY: the communicator is not used again.
            unsafe { ManuallyDrop::drop(&mut self.0) }
        }
    }
}

/// How the ranks' values are combined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    /// Their sum.
    Sum,
    /// The largest.
    Max,
}

/// Another rank failed in a step that this one passed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("rank {rank}: {message}")]
pub struct PeerFailed {
    /// The lowest rank that failed.
    pub rank: usize,
    /// Its error.
    pub message: String,
}

impl Group {
    /// Duplicates `communicator`, so that no message of ours meets one of the caller's.
    pub fn new(communicator: &impl Communicator) -> Self {
        Self::owning(in_mpi(|| communicator.duplicate()), Transport::default())
    }

    /// This process by itself. MPI need not have started.
    pub fn alone() -> Self {
        Self { communicator: None, rank: 0, size: 1, transport: Transport::default() }
    }

    /// The group of the communicator that `make` makes from this one's.
    fn derived(&self, make: impl FnOnce(&SimpleCommunicator) -> SimpleCommunicator) -> Self {
        self.communicator().map_or_else(|| self.clone(), |own| Self::owning(in_mpi(|| make(own)), self.transport))
    }

    fn owning(communicator: SimpleCommunicator, transport: Transport) -> Self {
        let (rank, size) = (communicator.rank() as usize, communicator.size() as usize);
        Self { communicator: Some(Rc::new(Owned(ManuallyDrop::new(communicator)))), rank, size, transport }
    }

    /// The same ranks, with device memory travelling by `transport`.
    pub fn with_transport(self, transport: Transport) -> Self {
        Self { transport, ..self }
    }

    /// The ranks that pass the same `color`, in their present order.
    pub fn split(&self, color: usize) -> Self {
        self.derived(|own| own.split_by_color(Color::with_value(color as i32)).expect("every color is defined"))
    }

    /// The same ranks on another communicator, whose collective calls never meet those of this one.
    pub fn duplicate(&self) -> Self {
        self.derived(SimpleCommunicator::duplicate)
    }

    /// The ranks on this rank's node.
    pub fn node(&self) -> Self {
        self.derived(|own| own.split_shared(self.rank as i32))
    }

    /// This rank's number.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Whether this is rank 0.
    pub fn is_root(&self) -> bool {
        self.rank == 0
    }

    /// How device memory travels.
    pub fn transport(&self) -> Transport {
        self.transport
    }

    pub(crate) fn communicator(&self) -> Option<&SimpleCommunicator> {
        self.communicator.as_ref().map(|owned| &*owned.0)
    }

    /// For a call that involves another rank.
    pub(crate) fn with_others(&self) -> &SimpleCommunicator {
        self.communicator().expect("a process by itself has no other rank")
    }

    /// Waits for every rank.
    pub fn barrier(&self) {
        self.communicator().into_iter().for_each(|communicator| in_mpi(|| communicator.barrier()));
    }

    /// A barrier that leaves the core to others, and gives up after `patience`. It says whether all
    /// ranks came; if not, the group is of no further use.
    pub fn idle_until_all_arrive(&self, patience: Duration) -> bool {
        let start = Instant::now();
        let Some(mut arrival) = self.communicator().map(CommunicatorCollectives::immediate_barrier) else {
            return true;
        };
        in_mpi(|| {
            while let Err(pending) = arrival.test() {
                if start.elapsed() > patience {
                    // A collective request cannot be cancelled, and dropping it panics.
                    std::mem::forget(pending);
                    return false;
                }
                arrival = pending;
                std::thread::sleep(Duration::from_micros(200));
            }
            true
        })
    }

    /// Replaces each of a few `values` by its reduction over the ranks. It allocates nothing.
    pub fn reduce<T: Equivalence + Pod>(&self, values: &mut [T], reduction: Reduction) {
        const ON_THE_STACK: usize = 512;
        if self.size == 1 {
            return;
        }
        let mut own = [T::zeroed(); ON_THE_STACK];
        for piece in values.chunks_mut(ON_THE_STACK) {
            own[..piece.len()].copy_from_slice(piece);
            self.reduce_into(&own[..piece.len()], piece, reduction);
        }
    }

    /// Writes the reduction of the ranks' `parts` to `totals`, element by element.
    pub fn reduce_into<T: Equivalence + Copy>(&self, parts: &[T], totals: &mut [T], reduction: Reduction) {
        assert_eq!(parts.len(), totals.len(), "there is a total for each part");
        let Some(communicator) = self.communicator() else { return totals.copy_from_slice(parts) };
        let operation = match reduction {
            Reduction::Sum => SystemOperation::sum(),
            Reduction::Max => SystemOperation::max(),
        };
        for (parts, totals) in parts.chunks(LONGEST_MESSAGE).zip(totals.chunks_mut(LONGEST_MESSAGE)) {
            in_mpi(|| communicator.all_reduce_into(parts, totals, operation));
        }
    }

    /// The sum of the ranks' counts.
    pub fn total(&self, count: usize) -> usize {
        self.reduce_count(count, Reduction::Sum)
    }

    /// The largest of the ranks' counts.
    pub fn largest(&self, count: usize) -> usize {
        self.reduce_count(count, Reduction::Max)
    }

    /// Whether `condition` holds on any rank.
    pub fn any(&self, condition: bool) -> bool {
        self.largest(usize::from(condition)) != 0
    }

    fn reduce_count(&self, count: usize, reduction: Reduction) -> usize {
        let mut value = [count as u64];
        self.reduce(&mut value, reduction);
        value[0] as usize
    }

    /// The sum of the ranks' sums, still exact.
    pub fn sum(&self, part: &ExactSum) -> ExactSum {
        let mut words = part.words();
        self.reduce(&mut words, Reduction::Sum);
        ExactSum::from_words(words)
    }

    /// Fails on every rank if `result` failed on any, so that an early return strands nobody.
    pub fn agree<T, E: Display + From<PeerFailed>>(&self, result: Result<T, E>) -> Result<T, E> {
        let from_last = self.largest(if result.is_err() { self.size - self.rank } else { 0 });
        if from_last == 0 {
            return result;
        }
        let rank = self.size - from_last;
        let message = self.broadcast(rank, result.as_ref().err().map(|error| format!("{error:#}")));
        result.and(Err(PeerFailed { rank, message }.into()))
    }
}
