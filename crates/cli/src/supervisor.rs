//! `rankproof` without a launcher: it starts its own ranks, and answers for them if they cannot.

use std::collections::BTreeMap;
use std::process::Child;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rankproof_gpu::Device;
use rankproof_ranks::launch;
use rankproof_report::Report;
use signal_hook::consts::{SIGHUP, SIGINT, SIGKILL, SIGTERM};

use crate::BAD_USAGE;
use crate::commands::Job;
use crate::lifeline::{self, Event, Message};

const POLL_INTERVAL: Duration = Duration::from_millis(5);
/// How long the launcher has to clean up once the ranks are gone.
const GRACE: Duration = Duration::from_secs(5);

/// The exit status.
pub fn run(job: &dyn Job) -> u8 {
    let options = job.options();
    let mut report = options.blank_report(options.np.map(usize::from));
    if let Err(error) = options.outputs.begin(&report) {
        eprintln!("error: {error}");
        return BAD_USAGE;
    }
    supervise(job, &mut report).unwrap_or_else(|error| {
        report.conclude(Some(format!("{error:#}")));
        options.outputs.finish(&mut report);
        report.verdict.exit_status()
    })
}

/// The ranks' status, or why there is none. `report` follows rank 0's.
fn supervise(job: &dyn Job, report: &mut Report) -> Result<u8> {
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, interrupted.clone())?;
    }
    let folder = tempfile::tempdir().context("cannot make a temporary folder; set TMPDIR")?;
    let socket = folder.path().join("ranks");
    let events = lifeline::listen(&socket).context("cannot listen for the ranks; set TMPDIR to a short path")?;

    let ranks = rank_count(job);
    let mut command = launch::command(ranks, std::env::current_exe()?);
    command.args(std::env::args_os().skip(1)).env(lifeline::VARIABLE, &socket);
    let launcher = command.spawn().with_context(|| {
        format!(
            "cannot start {}; install MPI, or name its launcher in RANKPROOF_MPIEXEC",
            command.get_program().display()
        )
    })?;
    let mut supervision = Supervision { launcher, alive: BTreeMap::new(), started: 0, status: None, report };
    let outcome = supervision.follow(&events, &interrupted, ranks, job.options().timeout);
    supervision.clean_up();
    supervision
        .status
        .map_or_else(|| Err(outcome.err().unwrap_or_else(|| anyhow::anyhow!("the ranks ended without a verdict"))), Ok)
}

fn rank_count(job: &dyn Job) -> usize {
    let options = job.options();
    let uses_gpu = options.backends().iter().any(|backend| backend.uses_gpu());
    // Where there is no GPU, one rank starts and reports why.
    let one_for_each_gpu = || Device::count().map_or(1, |gpus| gpus.div_ceil(job.gpus_per_rank()));
    options.np.map_or_else(|| if uses_gpu { one_for_each_gpu() } else { 1 }, usize::from)
}

struct Supervision<'a> {
    launcher: Child,
    /// The process of each rank whose socket is open.
    alive: BTreeMap<usize, u32>,
    started: usize,
    status: Option<u8>,
    report: &'a mut Report,
}

impl Supervision<'_> {
    /// Returns when the ranks have ended, or at the first sign that they will not end well.
    fn follow(
        &mut self,
        events: &Receiver<Event>,
        interrupted: &AtomicBool,
        ranks: usize,
        timeout: Duration,
    ) -> Result<()> {
        let mut last_event = Instant::now();
        loop {
            let launcher_status = self.launcher.try_wait()?;
            let event = events.recv_timeout(POLL_INTERVAL);
            anyhow::ensure!(!interrupted.load(Relaxed), "the run was interrupted");
            if let Ok((rank, message)) = event {
                self.hear(rank, message)?;
                last_event = Instant::now();
            } else if self.started == ranks && self.alive.is_empty() {
                return Ok(());
            } else if let (Some(status), true) = (launcher_status, self.started < ranks || last_event.elapsed() > GRACE)
            {
                anyhow::bail!("the MPI launcher failed ({status})");
            } else if (self.started < ranks || self.status.is_some()) && last_event.elapsed() > timeout {
                // In between, each rank keeps its own deadline.
                anyhow::bail!("only {} of {ranks} ranks started in time", self.started);
            }
        }
    }

    fn hear(&mut self, rank: usize, message: Option<Message>) -> Result<()> {
        let (cause, is_own_fault) = match message {
            Some(Message::Fatal { cause, is_own_fault }) => (cause, is_own_fault),
            None => {
                self.alive.remove(&rank);
                if self.status.is_some() {
                    return Ok(());
                }
                (format!("rank {rank} died"), true)
            }
            Some(Message::Started { process }) => {
                self.started += 1;
                self.alive.insert(rank, process);
                return Ok(());
            }
            Some(Message::Progress(report)) => {
                *self.report = *report;
                return Ok(());
            }
            Some(Message::Finished(status)) => {
                self.status = Some(status);
                return Ok(());
            }
        };
        if is_own_fault {
            self.report.accuse(vec![rank], cause.clone());
        }
        anyhow::bail!(cause)
    }

    /// Leaves no process behind.
    fn clean_up(&mut self) {
        let signal = |process: u32, signal| {
            // SAFETY: sending a signal touches no memory.
            unsafe { libc::kill(process as libc::pid_t, signal) };
        };
        let is_running = |launcher: &mut Child| launcher.try_wait().is_ok_and(|status| status.is_none());
        self.alive.values().for_each(|&process| signal(process, SIGKILL));
        if self.status.is_none() && self.alive.is_empty() && is_running(&mut self.launcher) {
            signal(self.launcher.id(), SIGTERM);
        }
        let start = Instant::now();
        while is_running(&mut self.launcher) && start.elapsed() < GRACE {
            std::thread::sleep(POLL_INTERVAL / 5);
        }
        let _ = self.launcher.kill().and_then(|()| self.launcher.wait());
    }
}
