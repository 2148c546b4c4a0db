//! Notices a rank that has stopped making progress.
//!
//! Every MPI call of this crate counts as progress; a long stretch of work without one calls
//! [`progress`]. Nothing happens unless the program starts [`watch`], or hands each [`status`] to a [`Timer`].

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

static STEPS: AtomicU64 = AtomicU64::new(0);
static MPI_CALLS: AtomicU64 = AtomicU64::new(0);
static PERCENT_DONE: AtomicU64 = AtomicU64::new(0);
static IN_MPI: AtomicBool = AtomicBool::new(false);
static STAGE: Mutex<String> = Mutex::new(String::new());

/// A rank that waits for others is not the cause, so it leaves the cause time to speak first.
const PATIENCE_IN_MPI: f64 = 1.5;
/// How often a [`Timer`] is checked.
pub const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// A longer gap between two readings of [`running_time`] means that the process was suspended.
const LONGEST_TICK: Duration = Duration::from_millis(500);

/// What a rank is doing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    /// It grows with every step of progress.
    pub steps: u64,
    /// It grows with every blocking MPI call.
    pub mpi_calls: u64,
    /// What the rank last [`enter`]ed.
    pub stage: String,
    /// What [`progress_to`] last told in this stage, or 0.
    pub percent_done: u64,
    /// Whether it is waiting for other ranks.
    pub in_mpi: bool,
}

/// A missed deadline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stall {
    /// What the rank was doing.
    pub stage: String,
    /// Whether it was waiting for other ranks.
    pub in_mpi: bool,
    /// The time since its last progress.
    pub duration: Duration,
}

/// Restarts the deadline.
pub fn progress() {
    STEPS.fetch_add(1, Relaxed);
}

/// Restarts the deadline, and tells how far a long computation has come.
pub fn progress_to(done: usize, total: usize) {
    PERCENT_DONE.store((100 * done / total.max(1)) as u64, Relaxed);
    progress();
}

/// Restarts the deadline, and names what the rank does from now on.
pub fn enter(stage: impl Into<String>) {
    *STAGE.lock().expect("no panic holds this lock") = stage.into();
    progress_to(0, 1);
}

/// What this process is doing now.
pub fn status() -> Status {
    Status {
        steps: STEPS.load(Relaxed),
        mpi_calls: MPI_CALLS.load(Relaxed),
        stage: STAGE.lock().expect("no panic holds this lock").clone(),
        percent_done: PERCENT_DONE.load(Relaxed),
        in_mpi: IN_MPI.load(Relaxed),
    }
}

/// A clock that stands still while the process is suspended. Some thread must read it at every
/// [`POLL_INTERVAL`], or it runs slow.
pub fn running_time() -> Duration {
    static CLOCK: Mutex<Option<(Instant, Duration)>> = Mutex::new(None);
    let (mut clock, now) = (CLOCK.lock().expect("no panic holds this lock"), Instant::now());
    let total = clock.map_or(Duration::ZERO, |(last, total)| total + (now - last).min(LONGEST_TICK));
    clock.insert((now, total)).1
}

/// Runs a blocking MPI call, marked as waiting for other ranks.
pub fn in_mpi<T>(call: impl FnOnce() -> T) -> T {
    progress();
    MPI_CALLS.fetch_add(1, Relaxed);
    IN_MPI.store(true, Relaxed);
    let result = call();
    progress();
    IN_MPI.store(false, Relaxed);
    result
}

/// The deadline of one rank.
#[derive(Clone, Debug)]
pub struct Timer {
    timeout: Duration,
    /// The rank's steps, and the time at which they were first seen.
    last_progress: Option<(u64, Duration)>,
}

impl Timer {
    /// It allows `timeout` without progress.
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, last_progress: None }
    }

    /// The stall, if the rank whose latest status is this has missed its deadline at the [`running_time`] `now`.
    pub fn check(&mut self, status: &Status, now: Duration) -> Option<Stall> {
        self.last_progress.take_if(|(steps, _)| *steps != status.steps);
        let duration = now - self.last_progress.get_or_insert((status.steps, now)).1;
        let patience = if status.in_mpi { PATIENCE_IN_MPI } else { 1.0 };
        let is_late = duration.as_secs_f64() > patience * self.timeout.as_secs_f64();
        is_late.then(|| Stall { stage: status.stage.clone(), in_mpi: status.in_mpi, duration })
    }
}

/// Starts a thread that calls `on_stall` once this process has made no progress for `timeout`.
pub fn watch(timeout: Duration, on_stall: impl FnOnce(Stall) + Send + 'static) {
    thread::spawn(move || {
        let mut timer = Timer::new(timeout);
        loop {
            thread::sleep(POLL_INTERVAL);
            if let Some(stall) = timer.check(&status(), running_time()) {
                return on_stall(stall);
            }
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rank_that_waits_for_others_gets_half_as_long_again() {
        let mut timer = Timer::new(Duration::from_secs(10));
        let mut stalls = |steps, in_mpi, second| {
            timer.check(&Status { steps, in_mpi, ..Status::default() }, Duration::from_secs(second)).is_some()
        };
        assert!(!stalls(1, false, 0) && !stalls(1, false, 10) && stalls(1, false, 11));
        assert!(!stalls(2, true, 12) && !stalls(2, true, 27) && stalls(2, true, 28));
    }
}
