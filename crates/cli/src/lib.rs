//! The `rankproof` command: checks that every GPU and MPI rank computes the right numbers at the
//! right speed. The workloads are libraries of their own, named `rankproof-WORKLOAD`.

mod commands;
mod golden;
mod lifeline;
mod npy;
mod options;
mod outputs;
mod progress;
mod rank;
mod supervisor;

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use rankproof_ranks::launch;

use commands::Command;

/// The exit status of bad usage or input, with which nothing ran.
const BAD_USAGE: u8 = 2;

/// Checks that every GPU and MPI rank computes the right numbers at the right speed.
#[derive(Parser)]
#[command(
    name = "rankproof",
    bin_name = "rankproof",
    version,
    after_help = "Exit status: 0 pass, 2 bad usage or input, 3 could not run or finish, 4 slow, 5 wrong."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    match Cli::try_parse() {
        Ok(cli) => cli.command.execute().into(),
        Err(error) => {
            if launch::launcher_rank().unwrap_or(0) == 0 {
                let _ = error.print();
            } else if error.use_stderr() {
                // A launcher ends the job at the first failure, which must not come before rank 0 has spoken.
                std::thread::sleep(Duration::from_secs(2));
            }
            (if error.use_stderr() { BAD_USAGE } else { 0 }).into()
        }
    }
}
