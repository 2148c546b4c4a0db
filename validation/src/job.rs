use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::Result;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use rankproof_harness::{Backend, Placement, machine};
use rankproof_ranks::{Group, World, deadline, launch};

/// The sizes of the sub-communicators that cross-rank tests run on.
pub const RANK_COUNTS: [usize; 5] = [1, 2, 3, 5, 8];
const WORLD_SIZE: usize = 8;
const SEED: u64 = 7;
const DEADLINE: Duration = Duration::from_secs(180);
const FINISHED: &str = "every rank has finished";

/// The backends of the one job that a process can join.
pub(crate) static BACKENDS: OnceLock<Vec<Backend>> = OnceLock::new();

/// One rank of a test's MPI job.
pub struct Job {
    /// All ranks, with this rank's GPU.
    pub world: Placement,
    /// For each of the rank counts, the first so many ranks, if this is one of them.
    parts: BTreeMap<usize, Group>,
}

/// Runs the calling test again as a job of eight ranks, each of which calls `body`.
///
/// MPI starts once in a process, and an assertion that fails on any rank ends the job.
pub fn on_ranks(backends: &[Backend], body: impl FnOnce(&Job)) {
    let Some(rank) = launch::launcher_rank() else { return start_job() };
    std::panic::set_hook(Box::new(move |panic| {
        eprintln!("rank {rank}: {panic}");
        std::process::exit(3);
    }));
    deadline::watch(DEADLINE, |stall| panic!("{stall:?}"));
    let world = World::join();
    assert_eq!(world.group().size(), WORLD_SIZE, "the launcher does not belong to the MPI library");
    let part = |count| (count, world.group().split(usize::from(rank >= count)));
    let parts = RANK_COUNTS.map(part).into_iter().filter(|&(count, _)| rank < count).collect();
    let gpus = BACKENDS.get_or_init(|| backends.into()).iter().any(|backend| backend.uses_gpu()).into();
    body(&Job { world: machine::claim(world.group(), gpus, SEED).unwrap(), parts });
    world.finalize();
    eprintln!("{FINISHED}");
}

fn start_job() {
    let thread = std::thread::current();
    let test = thread.name().expect("libtest names a test's thread after it");
    let mut command = launch::command(WORLD_SIZE, std::env::current_exe().unwrap());
    let output = command.args(["--exact", test, "--include-ignored", "--nocapture"]).output().expect("mpiexec starts");
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && log.matches(FINISHED).count() == WORLD_SIZE, "{}\n{log}", output.status);
}

impl Job {
    /// Calls `work` on the first `count` ranks, for each count in turn, and returns this rank's results.
    pub fn on_counts<T>(&self, counts: &[usize], mut work: impl FnMut(&Placement) -> T) -> Vec<T> {
        let on_part = |count: &usize| {
            assert!(RANK_COUNTS.contains(count), "there is no sub-communicator of {count} ranks");
            let result =
                self.parts.get(count).map(|group| work(&Placement { group: group.clone(), ..self.world.clone() }));
            self.wait_for_all();
            result
        };
        counts.iter().filter_map(on_part).collect()
    }

    /// Ranks with nothing to do sleep, so that they leave the cores to the others.
    fn wait_for_all(&self) {
        self.world.group.idle_until_all_arrive(Duration::MAX);
    }

    /// Tests `property` on `cases` values, the same on every rank. All ranks agree on each verdict, so
    /// that they shrink in step. An error must not leave other ranks waiting in a collective call.
    pub fn for_all<V: Debug>(&self, cases: u32, values: impl Strategy<Value = V>, property: impl Fn(V) -> Result<()>) {
        let config = Config { cases, max_shrink_iters: 100, failure_persistence: None, ..Config::default() };
        let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
        let agreed =
            |value| self.world.group.agree(property(value)).map_err(|error| TestCaseError::fail(format!("{error:#}")));
        let outcome = runner.run(&values, agreed);
        assert!(outcome.is_ok() || !self.world.group.is_root(), "{}", outcome.unwrap_err());
        self.wait_for_all();
    }
}
