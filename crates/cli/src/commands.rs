//! One file for each command.

mod compare;
mod doctor;
mod links;
mod poisson;
mod reduce;
mod report;
mod run;
mod selftest;
mod sparse;
mod transform;
mod triples;

use std::path::Path;

use anyhow::Result;
use clap::CommandFactory;
use rankproof_harness::{Output, Suite};
use rankproof_ranks::launch;
use rankproof_report::Report;

use crate::options::Options;
use crate::{BAD_USAGE, Cli, rank, supervisor};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Test every GPU and rank with all workloads
    Run(run::Run),
    /// Sparse matrix-vector products and vector operations
    Sparse(sparse::Sparse),
    /// Exact reductions over a 3-D grid
    Reduce(reduce::Reduce),
    /// The CCSD(T) triples energy
    Triples(triples::Triples),
    /// A stream of matrices through fixed operators
    Transform(transform::Transform),
    /// A free-space FFT Poisson solver
    Poisson(poisson::Poisson),
    /// Checked payloads, latency and bandwidth between host and GPU and between ranks
    Links(links::Links),
    /// Plant every kind of fault, and show that it is caught and located
    Selftest(selftest::Selftest),
    /// Say what was found on this host, what is missing, and how to get it
    Doctor,
    /// Say what changed between two reports
    Compare(compare::Compare),
    /// Render stored reports, merging them if there are several
    Report(report::Render),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

impl Command {
    /// The exit status.
    pub fn execute(&self) -> u8 {
        let job: &dyn Job = match self {
            Self::Run(job) => job,
            Self::Sparse(job) => job,
            Self::Reduce(job) => job,
            Self::Triples(job) => job,
            Self::Transform(job) => job,
            Self::Poisson(job) => job,
            Self::Links(job) => job,
            Self::Selftest(job) => job,
            Self::Doctor => return doctor::execute(),
            Self::Compare(command) => return command.execute().unwrap_or_else(refuse),
            Self::Report(command) => return command.execute().unwrap_or_else(refuse),
            Self::Completions { shell } => {
                clap_complete::generate(*shell, &mut Cli::command(), "rankproof", &mut std::io::stdout());
                return 0;
            }
        };
        if launch::launcher_rank().is_some() { rank::run(job) } else { supervisor::run(job).unwrap_or_else(refuse) }
    }
}

fn refuse(error: anyhow::Error) -> u8 {
    eprintln!("error: {error:#}");
    BAD_USAGE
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

    /// The fewest ranks to start, if the user names no number.
    fn least_ranks(&self) -> usize {
        1
    }

    /// Whether to time like GPUs against each other afterwards.
    fn probes_speed(&self) -> bool {
        true
    }

    /// How long one case may go on repeating.
    fn seconds_per_case(&self) -> f64 {
        0.5
    }

    /// Rank 0's last word, once all cases have run.
    fn finish(&self, _report: &Report) -> Result<()> {
        Ok(())
    }

    /// Adds to a finished run's report. `may_launch` says that no launcher started this process.
    fn extend(&self, _report: &mut Report, _may_launch: bool) {}
}
