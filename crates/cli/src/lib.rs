//! The `rankproof` command: checks that every GPU and MPI rank computes the right numbers at the
//! right speed. The workloads are libraries of their own, named `rankproof-WORKLOAD`.

mod commands;
mod golden;
mod job;
mod npy;
mod options;
mod outputs;
mod stored;
mod terminal;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser};
use rankproof_ranks::launch;
use rankproof_verdict::BAD_INPUT_STATUS;

use commands::{Action, Command};

/// Checks that every GPU and MPI rank computes the right numbers at the right speed.
#[derive(Parser)]
#[command(
    name = "rankproof",
    bin_name = "rankproof",
    version,
    after_help = "Exit status: 0 pass, 2 bad usage or input, 3 could not run or finish, 4 slow, 5 wrong, 6 unhealthy."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let job_of = |arguments: &[OsString]| match Cli::parse_from(arguments).command.into_action() {
        Action::Job(job) => job,
        _ => unreachable!("only jobs start ranks"),
    };
    if let Some(status) = job::play_internal_role(&arguments, job_of) {
        return status.into();
    }
    if let [_, role, words] = &arguments[..]
        && role == commands::AS_PROGRAM
    {
        return commands::become_program(words.as_ref())
            .inspect_err(terminal::print_error)
            .unwrap_or(BAD_INPUT_STATUS)
            .into();
    }
    let status = match Cli::try_parse_from(&arguments).map(|cli| cli.command.into_action()) {
        Ok(Action::Job(job)) => job::run(job, arguments),
        Ok(Action::Done(status)) => status,
        Ok(Action::Completions(shell)) => print_completions(shell),
        Err(error) => Ok(explain_usage(&error)),
    };
    status.inspect_err(terminal::print_error).unwrap_or(BAD_INPUT_STATUS).into()
}

fn print_completions(shell: clap_complete::Shell) -> Result<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "rankproof", &mut script);
    io::stdout().write_all(&script).and_then(|()| io::stdout().flush()).context("cannot write the script")?;
    Ok(0)
}

fn explain_usage(error: &clap::Error) -> u8 {
    match (launch::launcher_rank().unwrap_or(0), error.use_stderr()) {
        (0, false) => drop(error.print()),
        // The message repeats the user's words.
        (0, true) => error.render().to_string().lines().for_each(terminal::print_line),
        // A launcher ends the job at the first failure, which must not come before rank 0 has spoken.
        (_, true) => std::thread::sleep(Duration::from_secs(2)),
        (_, false) => {}
    }
    if error.use_stderr() { BAD_INPUT_STATUS } else { 0 }
}
