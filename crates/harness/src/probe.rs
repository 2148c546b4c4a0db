use anyhow::Result;
use rankproof_report::Rank;
use rankproof_report::fabric::Fabric;

use crate::{Backend, Case, FaultKind, Placement};

/// A test of the fabric. Unlike a workload, it chooses which ranks meet from what it has seen so far.
pub trait Probe {
    /// As [`Workload::cases`](crate::Workload::cases).
    fn cases(&self, backends: &[Backend]) -> Vec<Case>;

    /// Whether it plants a fault of this kind.
    fn takes(&self, fault: FaultKind) -> bool;

    /// Runs one of its cases, and returns what rank 0 has gathered. Collective: if it fails with
    /// [`Unsupported`](crate::Unsupported), it does on all ranks.
    fn run(&self, case: &Case, context: &Context) -> Result<Option<Fabric>>;
}

/// What a [`Probe`] gets.
pub struct Context<'a> {
    /// All ranks of the job.
    pub placement: &'a Placement,
    /// On rank 0, where they run.
    pub ranks: &'a [Rank],
    /// The fault to plant on this rank, in everything that it takes part in.
    pub fault: Option<FaultKind>,
    /// The user's number of repeats.
    pub repeats: Option<usize>,
}
