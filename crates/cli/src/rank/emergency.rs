//! Ends the job when one rank panics, stalls or fails alone, so that the others never wait for ever.
//!
//! A supervisor is told, and ends all ranks. Without one the rank exits without ending MPI, which
//! makes the launcher kill the rest.

use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use rankproof_ranks::deadline::{self, Stall};
use rankproof_ranks::launch;
use rankproof_report::{Report, Status, Verdict};

use crate::lifeline::{self, Message};
use crate::options::Options;
use crate::outputs::Outputs;
use crate::progress::{self, Progress};

/// A supervisor needs a moment to hear the other ranks.
const SUPERVISOR_PATIENCE: Duration = Duration::from_secs(10);

/// What the thread that ends the job needs to know.
struct State {
    rank: usize,
    outputs: Outputs,
    /// Rank 0's report so far.
    report: Report,
    progress: Option<Progress>,
    /// The status, once the verdict is written.
    settled: Option<u8>,
}

static STATE: Mutex<Option<State>> = Mutex::new(None);

fn state() -> MutexGuard<'static, Option<State>> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Call it before MPI starts, which can hang too.
pub fn prepare(rank: usize, options: &Options) {
    let connected = lifeline::connect(rank);
    let (report, speaks) = (options.blank_report(None), rank == 0 && !lifeline::exists());
    if speaks {
        // If this fails, it fails again once the ranks can agree on it.
        let _ = options.outputs.begin(&report);
    }
    let progress = speaks.then(Progress::start);
    *state() = Some(State { rank, outputs: options.outputs.clone(), report, progress, settled: None });
    std::panic::set_hook(Box::new(|panic| fail(&panic.to_string().replace('\n', " "))));
    deadline::watch(options.timeout, |Stall { stage, in_mpi, duration }| {
        let seconds = duration.as_secs_f64();
        if in_mpi {
            end_job(&format!("waited {seconds:.0} s for other ranks in {stage}"), false)
        } else {
            end_job(&format!("made no progress for {seconds:.0} s in {stage}"), true)
        }
    });
    if let Err(error) = connected {
        fail(&format!("cannot reach the process that started it: {error}"));
    }
    if rank == 0 {
        progress::follow(|stage, percent| {
            state()
                .iter_mut()
                .flat_map(|state| &mut state.progress)
                .for_each(|progress| progress.show(&stage, percent));
            lifeline::send(Message::Stage(stage, percent));
        });
    }
}

/// Clears the progress bar, before the report is printed.
pub fn hide_progress() {
    state().iter_mut().for_each(|state| state.progress = None);
}

/// Stores rank 0's unfinished report where it will outlive a crash.
#[derive(Default)]
pub struct Recorder {
    not_before: Option<Instant>,
}

impl Recorder {
    /// The report of a large job takes long to write. Past this time, writing gets a tenth of the run.
    const CHEAP: Duration = Duration::from_millis(100);

    pub fn record(&mut self, report: &Report) -> Result<()> {
        let (start, is_wrong) = (Instant::now(), report.cases.last().is_some_and(|case| case.status == Status::Wrong));
        if !is_wrong && self.not_before.is_some_and(|time| start < time) {
            return Ok(());
        }
        if lifeline::exists() {
            lifeline::send(Message::Progress(Box::new(report.clone())));
        } else {
            let outputs = state().as_mut().map(|state| {
                state.report = report.clone();
                state.outputs.clone()
            });
            outputs.map_or(Ok(()), |outputs| outputs.update(report))?;
        }
        self.not_before = (start.elapsed() > Self::CHEAP).then(|| start + 10 * start.elapsed());
        Ok(())
    }
}

/// From now on the verdict stands, whatever happens while MPI ends.
pub fn settle(status: u8) {
    state().iter_mut().for_each(|state| state.settled = Some(status));
}

/// Ends the job for an error that only this rank has.
pub fn fail(cause: &str) -> ! {
    end_job(&format!("failed in {}: {cause}", deadline::stage()), true)
}

/// `what_happened` follows the words "rank N".
pub fn end_job(what_happened: &str, is_own_fault: bool) -> ! {
    // The lock is never released: of several threads in trouble, one speaks.
    let mut state = state();
    let State { rank, outputs, report, progress, settled } = state.as_mut().expect("the state was prepared");
    *progress = None;
    let cause = format!("rank {rank} {what_happened}");
    if lifeline::exists() {
        lifeline::send(Message::Fatal { cause, is_own_fault });
        std::thread::sleep(SUPERVISOR_PATIENCE);
    } else {
        if *rank == 0 && settled.is_none() {
            if is_own_fault {
                report.accuse(vec![0], cause.clone());
            }
            report.conclude(Some(cause));
            outputs.finish(report);
        } else {
            let _ = writeln!(io::stderr(), "error: {cause} (on {})", report.ranks[0].host);
        }
        launch::limit_launchers_life();
    }
    signal_hook::low_level::exit(settled.unwrap_or(report.verdict.max(Verdict::Error).exit_status()).into())
}
