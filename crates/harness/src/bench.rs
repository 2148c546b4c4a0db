//! Runs workloads' cases under criterion, on one rank or under an MPI launcher.
//!
//! Benchmarks are named `ID/INPUT/BACKEND`. `RANKPROOF_BACKEND` lists the backends; without it they
//! are all three if there is a GPU, and else `cpu`. `RANKPROOF_INPUTS` lists inputs to time in place
//! of the usual ones. Only rank 0 runs criterion: it tells the others each number of iterations.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use criterion::{Criterion, SamplingMode};
use rankproof_gpu::Device;
use rankproof_ranks::{Group, World};

use crate::{Backend, Case, Fault, Operands, Placement, Problem, Trial, Unsupported, Workloads, machine};

/// The body of a bench's `main`. `usual` gives the workloads to time on a backend, all of whose cases
/// must be supported, and `given` those of one input that the user lists.
pub fn main(usual: impl Fn(Backend) -> Workloads, given: impl Fn(&str) -> Result<Workloads>) -> Result<()> {
    let inputs = std::env::var("RANKPROOF_INPUTS").ok();
    let world = World::join();
    let backends = backends()?;
    let placement = machine::claim(world.group(), backends.iter().any(|backend| backend.uses_gpu()).into(), 1)?;
    let criterion = placement.group.is_root().then(configured);
    let mut bench = Bench { placement, criterion, is_lazy: inputs.is_none() };
    if let Some(list) = inputs {
        for input in list.split(',') {
            bench.run(given(input).with_context(|| format!("RANKPROOF_INPUTS: {input}"))?, &backends)?;
        }
    } else {
        backends.iter().try_for_each(|&backend| bench.run(usual(backend), &[backend]))?;
    }
    bench.criterion.iter().for_each(Criterion::final_summary);
    world.finalize();
    Ok(())
}

/// The numbers of an input such as `16x32x32`.
pub fn lengths<const N: usize>(input: &str) -> Result<[usize; N]> {
    let lengths = input.split('x').map(str::parse).collect::<Result<Vec<_>, _>>()?;
    lengths.try_into().ok().with_context(|| format!("expected {N} numbers with an x between them"))
}

/// Whether every benchmark is only run once, as a test, so that small sizes should be chosen.
pub fn is_trial_run() -> bool {
    let given = |flag: &str| std::env::args().any(|argument| argument == flag);
    given("--test") || !given("--bench")
}

fn backends() -> Result<Vec<Backend>> {
    match std::env::var("RANKPROOF_BACKEND") {
        Ok(list) => list.split(',').map(|name| Ok(name.parse()?)).collect(),
        Err(_) if Device::count().is_ok() => Ok(Backend::ALL.into()),
        Err(_) => Ok(vec![Backend::Cpu]),
    }
}

/// Cases are many, and steady enough for short measurements. Criterion's own flags override these.
fn configured() -> Criterion {
    Criterion::default()
        .warm_up_time(Duration::from_millis(50))
        .measurement_time(Duration::from_millis(200))
        .sample_size(10)
        .nresamples(2000)
        .configure_from_args()
}

struct Bench {
    placement: Placement,
    criterion: Option<Criterion>,
    /// Whether every case is known to be supported, so that its set-up can wait.
    is_lazy: bool,
}

/// A case that is set up at its first iteration, so that criterion's filter saves that time too.
struct LazyTrial<'a> {
    problem: &'a dyn Problem,
    case: &'a Case,
    trial: Option<Box<dyn Trial + 'a>>,
}

impl LazyTrial<'_> {
    fn time(&mut self, group: &Group, iterations: u64) -> Result<Duration> {
        let trial = match &mut self.trial {
            Some(trial) => trial,
            None => {
                let trial = self.trial.insert(self.problem.set_up(self.case, Operands::Reals)?);
                trial.reset()?;
                trial.execute(&mut Fault::default())?;
                trial
            }
        };
        group.barrier();
        let start = Instant::now();
        for _ in 0..iterations {
            trial.execute(&mut Fault::default())?;
        }
        group.barrier();
        Ok(start.elapsed())
    }
}

impl Bench {
    fn run(&mut self, workloads: Workloads, backends: &[Backend]) -> Result<()> {
        let placement = self.placement.clone();
        for workload in workloads {
            let cases = workload.cases(backends);
            if !cases.is_empty() {
                let problem = workload.load(&placement)?;
                cases.iter().try_for_each(|case| self.time(&*problem, case))?;
            }
        }
        Ok(())
    }

    fn time(&mut self, problem: &dyn Problem, case: &Case) -> Result<()> {
        let mut lazy = LazyTrial { problem, case, trial: None };
        let group = &self.placement.group;
        if !self.is_lazy
            && let Err(error) = lazy.time(group, 0)
        {
            return error.downcast::<Unsupported>().map(drop);
        }
        let Some(criterion) = &mut self.criterion else {
            while let Some(iterations) = group.broadcast(0, None) {
                lazy.time(group, iterations)?;
            }
            return Ok(());
        };
        let mut benchmarks = criterion.benchmark_group(&case.id);
        benchmarks.sampling_mode(SamplingMode::Flat);
        benchmarks.bench_function(format!("{}/{}", problem.input().unwrap_or(&case.input), case.backend), |bencher| {
            let mut time = |iterations| {
                group.broadcast(0, Some(Some(iterations)));
                lazy.time(group, iterations).unwrap_or_else(|error| panic!("{}: {error:#}", case.id))
            };
            // Inside `iter_custom`, the set-up would count towards criterion's estimate of an iteration.
            time(0);
            bencher.iter_custom(time);
        });
        group.broadcast(0, Some(None::<u64>));
        Ok(())
    }
}
