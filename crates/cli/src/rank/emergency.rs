//! Ends the job when one rank panics, stalls or fails alone, so that the others never wait for ever.
//!
//! The rank exits without ending MPI, which makes every launcher kill the rest.

use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use rankproof_ranks::deadline::{self, Stall};
use rankproof_report::{Report, Verdict};

use crate::lifeline::{self, Message};
use crate::options::Options;
use crate::outputs::Outputs;

/// What the thread that ends the job needs to know.
struct State {
    rank: usize,
    outputs: Outputs,
    /// Rank 0's report so far.
    report: Report,
    /// The status, once the verdict is written.
    settled: Option<u8>,
}

static STATE: Mutex<Option<State>> = Mutex::new(None);

fn state() -> MutexGuard<'static, Option<State>> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Call it before MPI starts, which can hang too.
pub fn prepare(rank: usize, options: &Options) {
    let report = options.blank_report(None);
    if rank == 0 {
        // If this fails, it fails again once the ranks can agree on it.
        let _ = options.outputs.update(&report);
    }
    *state() = Some(State { rank, outputs: options.outputs.clone(), report, settled: None });
    std::panic::set_hook(Box::new(|panic| fail(&panic.to_string().replace('\n', " "))));
    deadline::watch(options.timeout, |Stall { stage, in_mpi, duration }| {
        let seconds = duration.as_secs_f64();
        if in_mpi {
            end_job(&format!("waited {seconds:.0} s for other ranks in {stage}"), false)
        } else {
            end_job(&format!("made no progress for {seconds:.0} s in {stage}"), true)
        }
    });
    if let Err(error) = lifeline::connect(rank) {
        fail(&format!("cannot reach the process that started it: {error}"));
    }
}

/// Stores rank 0's unfinished report where it will outlive a crash.
pub fn record(report: &Report) -> Result<()> {
    lifeline::send(Message::Progress(Box::new(report.clone())));
    let outputs = state().as_mut().map(|state| {
        state.report = report.clone();
        state.outputs.clone()
    });
    outputs.map_or(Ok(()), |outputs| outputs.update(report))
}

/// From now on the verdict stands, whatever happens while MPI ends.
pub fn settle(status: u8) {
    state().iter_mut().for_each(|state| state.settled = Some(status));
}

/// Ends the job for an error that only this rank has.
pub fn fail(cause: &str) -> ! {
    end_job(&format!("failed in {}: {cause}", deadline::stage()), true)
}

fn end_job(what_happened: &str, is_own_fault: bool) -> ! {
    // The lock is never released: of several threads in trouble, one speaks.
    let mut state = state();
    let State { rank, outputs, report, settled } = state.as_mut().expect("the state was prepared");
    let cause = format!("rank {rank} {what_happened}");
    let supervised = lifeline::send(Message::Fatal { cause: cause.clone(), is_own_fault });
    if *rank == 0 && settled.is_none() && !supervised {
        if is_own_fault {
            report.accuse(vec![0], cause.clone());
        }
        report.conclude(Some(cause));
        outputs.finish(report);
    } else if !supervised {
        let _ = writeln!(io::stderr(), "error: {cause}");
    }
    signal_hook::low_level::exit(settled.unwrap_or(report.verdict.max(Verdict::Error).exit_status()).into())
}
