//! One file for each command.

mod compare;
mod diff;
mod doctor;
mod links;
mod poisson;
mod precompile;
mod reduce;
mod report;
mod run;
mod selftest;
mod sparse;
mod transform;
mod triples;
mod verify;

use anyhow::Result;

use crate::job::Job;
pub use verify::{AS_PROGRAM, become_program};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Test every GPU, the links between them, and all workloads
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
    /// Check and time the links between host and GPU, between GPUs and between ranks
    Links(links::Links),
    /// Run your own program on each GPU, or at several rank counts, and compare what it writes
    Verify(verify::Verify),
    /// Compare the values in two files or folders
    Diff(diff::Diff),
    /// Plant every kind of fault, and show that it is caught and located
    Selftest(selftest::Selftest),
    /// Say what was found on this host, what is missing, and how to get it
    Doctor,
    /// Say what changed between stored runs
    Compare(compare::Compare),
    /// Render stored reports, merging them if there are several
    Report(report::Render),
    /// Compile the kernels of `run` ahead of time, for an image; it needs no GPU
    Precompile(precompile::Precompile),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

/// What is left to do of a command.
pub enum Action {
    Job(Box<dyn Job>),
    Completions(clap_complete::Shell),
    /// Nothing: this is its exit status, or why it was refused.
    Done(Result<u8>),
}

impl Command {
    /// Runs a command that needs no ranks.
    pub fn into_action(self) -> Action {
        match self {
            Self::Run(job) => Action::Job(Box::new(job)),
            Self::Sparse(job) => Action::Job(Box::new(job)),
            Self::Reduce(job) => Action::Job(Box::new(job)),
            Self::Triples(job) => Action::Job(Box::new(job)),
            Self::Transform(job) => Action::Job(Box::new(job)),
            Self::Poisson(job) => Action::Job(Box::new(job)),
            Self::Links(job) => Action::Job(Box::new(job)),
            Self::Selftest(job) => Action::Job(Box::new(job)),
            Self::Verify(command) => Action::Done(command.execute()),
            Self::Diff(command) => Action::Done(command.execute()),
            Self::Doctor => Action::Done(Ok(doctor::execute())),
            Self::Compare(command) => Action::Done(command.execute()),
            Self::Report(command) => Action::Done(command.execute()),
            Self::Precompile(command) => Action::Done(command.execute()),
            Self::Completions { shell } => Action::Completions(shell),
        }
    }
}
