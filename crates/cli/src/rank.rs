//! One rank's life, from joining the job to its exit status.

mod emergency;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use rankproof_harness::{BadInput, Settings, Suite, machine};
use rankproof_ranks::{Group, World, deadline, launch};
use rankproof_report::{Report, Status};

use crate::commands::Job;
use crate::lifeline::{self, Message};
use crate::options::Options;
use crate::{BAD_USAGE, npy, outputs};

/// After an error, how long a rank waits for the others to have it too, before it ends the job alone.
const REGROUP_PATIENCE: Duration = Duration::from_secs(5);

/// The exit status, which is the same on all ranks.
pub fn run(job: &dyn Job) -> u8 {
    let options = job.options();
    emergency::prepare(launch::launcher_rank().unwrap_or(0), options);
    deadline::enter("starting MPI");
    let world = World::join();

    let mut report = options.blank_report(Some(world.group().size()));
    let failure = compute(job, world.group(), &mut report).err();
    let failure = failure.map(|error| (!error.is::<BadInput>(), format!("{error:#}")));
    let group = match &failure {
        None => world.group(),
        Some((_, cause)) => world.regroup(REGROUP_PATIENCE).unwrap_or_else(|| emergency::fail(cause)),
    };

    // A launcher kills the job at the first non-zero exit, so all is written before any rank leaves.
    deadline::enter("writing the reports");
    let status = group.gather(&failure).map(|failures| {
        // Bad input on any rank comes first, then the lowest rank's error.
        let first = failures.into_iter().flatten().min_by_key(|(is_machines, _)| *is_machines);
        conclude(options, &mut report, first)
    });
    let status = group.broadcast(0, status);
    emergency::settle(status);
    let supervised = lifeline::send(Message::Finished(status));
    deadline::enter("ending MPI");
    world.finalize();
    // The supervisor has the status, and the launcher would only add noise to it.
    if supervised { 0 } else { status }
}

fn conclude(options: &Options, report: &mut Report, failure: Option<(bool, String)>) -> u8 {
    let bad_input = failure.as_ref().is_some_and(|(is_machines, _)| !is_machines) && report.cases.is_empty();
    report.stack = machine::stack();
    report.conclude(failure.map(|(_, cause)| cause));
    options.outputs.finish(report);
    if bad_input { BAD_USAGE } else { report.verdict.exit_status() }
}

/// Collective. If it succeeds on one rank, it does on all.
fn compute(job: &dyn Job, world: &Group, report: &mut Report) -> Result<()> {
    let options = job.options();
    let on_root = |step: &dyn Fn() -> Result<()>| world.agree(if world.is_root() { step() } else { Ok(()) });
    deadline::enter("opening the files");
    on_root(&|| options.outputs.begin(report).and_then(|()| job.output().map_or(Ok(()), outputs::check_writable)))?;
    check_ranks(options, world.size())?;
    let computation = world.agree(job.prepare())?;

    deadline::enter("opening the GPUs");
    let group = world.clone().with_transport(options.transport);
    let site = machine::claim(&group, &options.backends(), job.gpus_per_rank(), options.seed)?;
    report.ranks = machine::describe_ranks(&site)?;
    report.stack = machine::stack();
    on_root(&|| emergency::record(report).and_then(|()| check_gpus(options, report)))?;

    let settings = Settings {
        repeats: options.repeat.map(usize::from),
        time_limit: Duration::from_secs_f64(job.seconds_per_case()),
        injection: options.inject,
        ceilings: true,
    };
    let mut after_case = emergency::record;
    let mut suite = Suite::new(&site, settings, report, &mut after_case);
    let output = computation(&mut suite)?;
    let fault_was_planted = suite.fault_was_planted();

    deadline::enter("writing the output");
    on_root(&|| job.finish(report))?;
    ensure!(options.inject.is_none() || fault_was_planted, "the fault of --inject found nothing on its rank to strike");
    match (job.output(), output) {
        (Some(path), Some(output)) => npy::write(world, path, &output),
        (Some(path), None) => on_root(&|| {
            let is_wrong = report.cases.iter().any(|case| case.status == Status::Wrong);
            ensure!(is_wrong, "{} was not written, because the first case is unsupported", path.display());
            Ok(())
        }),
        (None, _) => on_root(&|| Ok(())),
    }
}

fn check_ranks(options: &Options, ranks: usize) -> Result<()> {
    if let Some(injection) = options.inject.filter(|injection| injection.rank >= ranks) {
        bail!(BadInput(format!("--inject names rank {}, but the ranks are 0 to {}", injection.rank, ranks - 1)));
    }
    for (flag, expected) in [("--np", options.np.map(usize::from)), ("--expect-ranks", options.expect_ranks)] {
        if let Some(expected) = expected.filter(|&expected| expected != ranks) {
            bail!(
                "{flag} is {expected}, but the job has {ranks}; check the launcher's options, and that it belongs to {}",
                World::library()
            );
        }
    }
    Ok(())
}

fn check_gpus(options: &Options, report: &Report) -> Result<()> {
    let Some(expected) = options.expect_gpus else { return Ok(()) };
    let mut by_host = BTreeMap::<_, BTreeSet<_>>::new();
    for rank in &report.ranks {
        by_host.entry(&rank.host).or_default().extend(rank.gpus.iter().map(|gpu| &gpu.uuid));
    }
    match by_host.into_iter().find(|(_, gpus)| gpus.len() != expected) {
        Some((host, gpus)) => {
            bail!(
                "--expect-gpus is {expected}, but the ranks on {host} have {}; check `nvidia-smi` there, and start a rank for each GPU",
                gpus.len()
            )
        }
        None => Ok(()),
    }
}
