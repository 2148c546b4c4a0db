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

use crate::{Backend, Case, Fault, Judge, Operands, SetUp, Site, Trial, Unsupported, Workloads, machine};

/// The body of a bench's `main`. `usual` gives the workloads to time on a backend, all of whose cases
/// must be supported, and `given` those of one input that the user lists.
pub fn main(usual: impl Fn(Backend) -> Workloads, given: impl Fn(&str) -> Result<Workloads>) -> Result<()> {
    let inputs = std::env::var("RANKPROOF_INPUTS").ok();
    let world = World::join();
    let site = machine::claim(world.group(), &backends()?, 1, 1)?;
    let criterion = site.group.is_root().then(configured);
    let mut bench = Bench { group: site.group.clone(), criterion, is_lazy: inputs.is_none() };
    let mut run = |workloads: Workloads, site: &Site| {
        let sites = workloads.iter().map(|workload| (workload, site.narrowed_to(&**workload)));
        sites
            .filter(|(_, site)| !site.backends.is_empty())
            .try_for_each(|(workload, site)| workload.run(&site, &mut bench).map(drop))
    };
    if let Some(list) = inputs {
        for input in list.split(',') {
            run(given(input).with_context(|| format!("RANKPROOF_INPUTS: {input}"))?, &site)?;
        }
    } else {
        for &backend in &site.backends {
            run(usual(backend), &Site { backends: vec![backend], ..site.clone() })?;
        }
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
    group: Group,
    criterion: Option<Criterion>,
    /// Whether every case is known to be supported, so that its set-up can wait.
    is_lazy: bool,
}

/// A case that is set up at its first iteration, so that criterion's filter saves that time too.
struct LazyTrial<'s, 't> {
    set_up: SetUp<'s, 't>,
    trial: Option<Box<dyn Trial + 't>>,
}

impl LazyTrial<'_, '_> {
    fn time(&mut self, group: &Group, iterations: u64) -> Result<Duration> {
        let trial = match &mut self.trial {
            Some(trial) => trial,
            None => {
                let trial = self.trial.insert((self.set_up)(Operands::Reals)?);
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

impl Judge for Bench {
    fn case(&mut self, case: Case, set_up: SetUp) -> Result<Option<Vec<f64>>> {
        let mut lazy = LazyTrial { set_up, trial: None };
        let group = &self.group;
        if !self.is_lazy
            && let Err(error) = lazy.time(group, 0)
        {
            return error.downcast::<Unsupported>().map(|_| None);
        }
        let Some(criterion) = &mut self.criterion else {
            while let Some(iterations) = group.broadcast(0, None) {
                lazy.time(group, iterations)?;
            }
            return Ok(None);
        };
        let mut benchmarks = criterion.benchmark_group(&case.id);
        benchmarks.sampling_mode(SamplingMode::Flat);
        benchmarks.bench_function(format!("{}/{}", case.input, case.backend), |bencher| {
            let mut time = |iterations| {
                group.broadcast(0, Some(Some(iterations)));
                lazy.time(group, iterations).unwrap_or_else(|error| panic!("{}: {error:#}", case.id))
            };
            // Inside `iter_custom`, the set-up would count towards criterion's estimate of an iteration.
            time(0);
            bencher.iter_custom(time);
        });
        group.broadcast(0, Some(None::<u64>));
        Ok(None)
    }
}
