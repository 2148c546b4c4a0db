//! `rankproof` without a launcher: it starts its own ranks, writes their report, and answers for
//! them if they cannot.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Child;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rankproof_gpu::Device;
use rankproof_harness::machine;
use rankproof_ranks::launch;
use rankproof_report::Report;
use signal_hook::consts::{SIGHUP, SIGINT, SIGKILL, SIGTERM};

use crate::BAD_USAGE;
use crate::commands::Job;
use crate::lifeline::{self, Event, Message};
use crate::options::Options;
use crate::progress::Progress;

const POLL_INTERVAL: Duration = Duration::from_millis(5);
/// After one rank has tired of waiting, how long the others have to say that they are waiting too.
const ROLL_CALL: Duration = Duration::from_secs(1);
/// How long the launcher has to clean up once the ranks are gone.
const GRACE: Duration = Duration::from_secs(5);

/// The exit status. An error means that nothing ran.
pub fn run(job: &dyn Job) -> Result<u8> {
    let options = job.options();
    let mut report = options.blank_report(options.np.map(usize::from));
    options.outputs.begin(&report)?;
    let outcome = supervise(job, &mut report);
    match &outcome {
        Err(error) => report.conclude(Some(format!("{error:#}"))),
        Ok(_) if report.error.is_none() => job.extend(&mut report, true),
        Ok(_) => {}
    }
    let status = options.outputs.finish(&mut report);
    Ok(if matches!(outcome, Ok(Ending::BadInput)) { BAD_USAGE } else { status })
}

#[derive(Clone, Copy)]
enum Ending {
    Verdict,
    BadInput,
}

/// `report` follows rank 0's. An error says why that was never concluded.
fn supervise(job: &dyn Job, report: &mut Report) -> Result<Ending> {
    let options = job.options();
    if let Some(tasks @ 2..) = launch::launcher_size() {
        bail!(
            "srun started {tasks} tasks without MPI support, so each would test alone; \
             add `--mpi=pmix` or `--mpi=pmi2` (`srun --mpi=list` shows which there are), or use mpirun"
        );
    }
    let (interrupted, ranks_are_gone) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicBool::new(false)));
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, interrupted.clone())?;
        signal_hook::flag::register_conditional_default(signal, ranks_are_gone.clone())?;
    }
    let folder = tempfile::tempdir().context("cannot make a temporary folder; set TMPDIR")?;
    let socket = folder.path().join("ranks");
    let events = lifeline::listen(&socket).context("cannot listen for the ranks; set TMPDIR to a short path")?;

    let ranks = rank_count(job);
    report.ranks = (0..ranks).map(machine::bare_rank).collect();
    let mut command = launch::command(ranks, std::env::current_exe()?);
    command.args(std::env::args_os().skip(1)).env(lifeline::VARIABLE, &socket);
    let launcher = command.spawn().with_context(|| {
        format!(
            "cannot start {}; install MPI, or name its launcher in RANKPROOF_MPIEXEC",
            command.get_program().display()
        )
    })?;
    let mut supervision = Supervision {
        options,
        ranks,
        launcher,
        report,
        progress: Progress::start(),
        started: 0,
        alive: BTreeMap::new(),
        waiting: BTreeSet::new(),
        first_complaint: None,
        ending: None,
    };
    let outcome = supervision.follow(&events, &interrupted);
    supervision.clean_up();
    ranks_are_gone.store(true, Relaxed);
    // Once there is a verdict, trouble in shutting down does not change it.
    supervision.ending.map_or_else(|| outcome.and_then(|()| bail!("the ranks ended without a verdict")), Ok)
}

fn rank_count(job: &dyn Job) -> usize {
    let options = job.options();
    let uses_gpu = options.backends().iter().any(|backend| backend.uses_gpu());
    // Where there is no GPU, one rank starts and reports why.
    let one_for_each_gpu =
        || Device::count().map_or(1, |gpus| gpus.div_ceil(job.gpus_per_rank()).max(job.least_ranks()));
    options.np.map_or_else(|| if uses_gpu { one_for_each_gpu() } else { job.least_ranks() }, usize::from)
}

struct Supervision<'a> {
    options: &'a Options,
    ranks: usize,
    launcher: Child,
    report: &'a mut Report,
    progress: Progress,
    started: usize,
    /// The process of each rank that has not finished, and whose socket is open.
    alive: BTreeMap<usize, u32>,
    /// The ranks that have tired of waiting for others.
    waiting: BTreeSet<usize>,
    first_complaint: Option<(Instant, String)>,
    ending: Option<Ending>,
}

impl Supervision<'_> {
    /// Returns when the ranks have ended, or at the first sign that they will not end well.
    fn follow(&mut self, events: &Receiver<Event>, interrupted: &AtomicBool) -> Result<()> {
        // Ranks keep their own deadlines, and rank 0 speaks all the time; this one is for when none can.
        let (patience, mut last_event) = (self.options.timeout.saturating_mul(2), Instant::now());
        while self.started < self.ranks || !self.alive.is_empty() {
            let launcher_status = self.launcher.try_wait()?;
            let event = events.recv_timeout(POLL_INTERVAL);
            ensure!(!interrupted.load(Relaxed), "the run was interrupted");
            match (event, launcher_status) {
                (Ok((rank, message)), _) => {
                    self.hear(rank, message)?;
                    last_event = Instant::now();
                }
                (Err(_), Some(status)) if last_event.elapsed() > ROLL_CALL || self.started == 0 => {
                    bail!("the MPI launcher failed ({status})")
                }
                _ => ensure!(
                    last_event.elapsed() < patience,
                    "no rank answers; {} of {} have started",
                    self.started,
                    self.ranks
                ),
            }
            if let Some((_, complaint)) = self.first_complaint.take_if(|(since, _)| since.elapsed() > ROLL_CALL) {
                return self.accuse_the_silent(complaint);
            }
        }
        Ok(())
    }

    fn hear(&mut self, rank: usize, message: Option<Message>) -> Result<()> {
        match message {
            Some(Message::Started { process }) => {
                self.started += 1;
                ensure!(
                    self.alive.insert(rank, process).is_none(),
                    "two processes are rank {rank}; check RANKPROOF_MPIEXEC"
                );
            }
            Some(Message::Stage(stage, percent)) => self.progress.show(&stage, percent),
            Some(Message::Progress(report)) => {
                *self.report = *report;
                self.options.outputs.update(self.report)?;
            }
            Some(Message::Concluded { report, is_bad_input }) => {
                *self.report = *report;
                self.ending = Some(if is_bad_input { Ending::BadInput } else { Ending::Verdict });
            }
            Some(Message::Finished) => drop(self.alive.remove(&rank)),
            Some(Message::Fatal { cause, is_own_fault: true }) => return self.accuse(rank, cause),
            Some(Message::Fatal { cause, is_own_fault: false }) => {
                self.waiting.insert(rank);
                self.first_complaint.get_or_insert((Instant::now(), cause));
            }
            None if self.alive.remove(&rank).is_some() => return self.accuse(rank, format!("rank {rank} died")),
            None => {}
        }
        Ok(())
    }

    fn accuse(&mut self, rank: usize, cause: String) -> Result<()> {
        if self.ending.is_none() {
            self.report.accuse(vec![rank], cause.clone());
        }
        bail!(cause)
    }

    /// A stopped process cannot name itself. If all others wait, it is the one.
    fn accuse_the_silent(&mut self, complaint: String) -> Result<()> {
        match self.alive.keys().filter(|rank| !self.waiting.contains(rank)).collect::<Vec<_>>()[..] {
            [&silent] => self.accuse(silent, format!("rank {silent} does not answer, and {complaint}")),
            _ => bail!(complaint),
        }
    }

    /// Leaves no process behind.
    fn clean_up(&mut self) {
        let signal = |process: u32, signal| {
            // SAFETY: sending a signal touches no memory.
            unsafe { libc::kill(process as libc::pid_t, signal) };
        };
        let is_running = |launcher: &mut Child| launcher.try_wait().is_ok_and(|status| status.is_none());
        self.alive.values().for_each(|&process| signal(process, SIGKILL));
        if self.started < self.ranks && is_running(&mut self.launcher) {
            signal(self.launcher.id(), SIGTERM);
        }
        let start = Instant::now();
        while is_running(&mut self.launcher) && start.elapsed() < GRACE {
            std::thread::sleep(POLL_INTERVAL / 5);
        }
        let _ = self.launcher.kill().and_then(|()| self.launcher.wait());
    }
}
