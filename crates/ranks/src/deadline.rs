//! Notices a rank that has stopped making progress.
//!
//! Every MPI call of this crate counts as progress; a long stretch of work without one calls
//! [`progress`]. Nothing happens unless the program starts [`watch`].

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

static STEPS: AtomicU64 = AtomicU64::new(0);
static PERCENT_DONE: AtomicU64 = AtomicU64::new(0);
static IN_MPI: AtomicBool = AtomicBool::new(false);
static STAGE: Mutex<String> = Mutex::new(String::new());

/// A rank that waits for others is not the cause, so it leaves the cause time to speak first.
const PATIENCE_IN_MPI: f64 = 1.5;
const POLL_INTERVAL: Duration = Duration::from_millis(50);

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

/// What [`progress_to`] last told in this stage, or 0.
pub fn percent_done() -> u64 {
    PERCENT_DONE.load(Relaxed)
}

/// Restarts the deadline, and names what the rank does from now on.
pub fn enter(stage: impl Into<String>) {
    *STAGE.lock().expect("no panic holds this lock") = stage.into();
    progress_to(0, 1);
}

/// What the rank last [`enter`]ed.
pub fn stage() -> String {
    STAGE.lock().expect("no panic holds this lock").clone()
}

/// Runs a blocking MPI call, marked as waiting for other ranks.
pub fn in_mpi<T>(call: impl FnOnce() -> T) -> T {
    progress();
    IN_MPI.store(true, Relaxed);
    let result = call();
    progress();
    IN_MPI.store(false, Relaxed);
    result
}

/// Starts a thread that calls `on_stall` once this process has made no progress for `timeout`.
pub fn watch(timeout: Duration, on_stall: impl FnOnce(Stall) + Send + 'static) {
    thread::spawn(move || {
        let (mut steps, mut since) = (STEPS.load(Relaxed), Instant::now());
        loop {
            thread::sleep(POLL_INTERVAL);
            let in_mpi = IN_MPI.load(Relaxed);
            let patience = if in_mpi { PATIENCE_IN_MPI } else { 1.0 };
            if STEPS.load(Relaxed) != steps {
                (steps, since) = (STEPS.load(Relaxed), Instant::now());
            } else if since.elapsed().as_secs_f64() > patience * timeout.as_secs_f64() {
                return on_stall(Stall { stage: stage(), in_mpi, duration: since.elapsed() });
            }
        }
    });
}
