//! One file for each command.

mod run;
mod sparse;

use std::path::Path;

use anyhow::Result;
use rankproof_harness::{Output, Suite};
use rankproof_ranks::launch;
use rankproof_report::Report;

use crate::options::Options;
use crate::{rank, supervisor};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Test every GPU and rank with all workloads
    Run(run::Run),
    /// Sparse matrix-vector products and vector operations
    Sparse(sparse::Sparse),
}

impl Command {
    /// The exit status.
    pub fn execute(&self) -> u8 {
        let job: &dyn Job = match self {
            Self::Run(job) => job,
            Self::Sparse(job) => job,
        };
        if launch::launcher_rank().is_some() { rank::run(job) } else { supervisor::run(job) }
    }
}

/// What the ranks compute.
pub type Computation<'a> = Box<dyn FnOnce(&mut Suite) -> Result<Option<Output>> + 'a>;

/// A command that computes on MPI ranks.
pub trait Job {
    fn options(&self) -> &Options;

    /// Opens the inputs, on each rank by itself.
    fn prepare(&self) -> Result<Computation<'_>>;

    /// Where `--output` goes.
    fn output(&self) -> Option<&Path> {
        None
    }

    fn gpus_per_rank(&self) -> usize {
        1
    }

    /// How long one case may go on repeating.
    fn seconds_per_case(&self) -> f64 {
        0.5
    }

    /// Rank 0's last word, once all cases have run.
    fn finish(&self, _report: &Report) -> Result<()> {
        Ok(())
    }
}
