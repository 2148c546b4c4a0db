//! One rank's life, from joining the job to its exit status.

mod emergency;
mod launch_checks;

use std::time::Duration;

use anyhow::{Result, ensure};
use rankproof_harness::probes::DeviceSpeed;
use rankproof_harness::{BadInput, Settings, Site, Suite, machine};
use rankproof_ranks::{Group, World, deadline, launch};
use rankproof_report::peers::SlowMargin;
use rankproof_report::{Report, Stage, Status};

use crate::commands::Job;
use crate::lifeline::{self, Message};
use crate::options::Options;
use crate::{BAD_USAGE, npy, outputs};

/// After an error, how long a rank waits for the others to have it too, before it ends the job alone.
const REGROUP_PATIENCE: Duration = Duration::from_secs(5);

/// The exit status, which is the same on all ranks.
pub fn run(job: &dyn Job) -> u8 {
    let options = job.options();
    deadline::enter("starting MPI");
    emergency::prepare(launch::launcher_rank().unwrap_or(0), options);
    let world = World::join();
    if let Err(mistake) = launch_checks::one_world(world.group()) {
        emergency::end_job(&mistake.to_string(), false);
    }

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
        conclude(job, report, failures.into_iter().flatten().min_by_key(|(is_machines, _)| *is_machines))
    });
    let status = group.broadcast(0, status);
    emergency::settle(status);
    deadline::enter("ending MPI");
    world.finalize();
    lifeline::send(Message::Finished);
    status
}

/// The ranks' exit status. A supervisor sets its own, to which the launcher's would only add noise.
fn conclude(job: &dyn Job, mut report: Report, failure: Option<(bool, String)>) -> u8 {
    let is_bad_input = failure.as_ref().is_some_and(|(is_machines, _)| !is_machines) && report.cases.is_empty();
    report.stack = machine::stack();
    report.conclude(failure.map(|(_, cause)| cause));
    emergency::hide_progress();
    if lifeline::exists() {
        lifeline::send(Message::Concluded { report: Box::new(report), is_bad_input });
        return 0;
    }
    job.extend(&mut report, false);
    let status = job.options().outputs.finish(&mut report);
    if is_bad_input { BAD_USAGE } else { status }
}

fn on_root(world: &Group, step: impl FnOnce() -> Result<()>) -> Result<()> {
    world.agree(if world.is_root() { step() } else { Ok(()) })
}

/// Collective. If it succeeds on one rank, it does on all.
fn compute(job: &dyn Job, world: &Group, report: &mut Report) -> Result<()> {
    let options = job.options();
    deadline::enter("opening the files");
    launch_checks::same_program(world, options)?;
    report.ranks = world.gather(&machine::bare_rank(world.rank())).unwrap_or_default();
    on_root(world, || {
        if !lifeline::exists() {
            options.outputs.begin(report)?;
        }
        job.output().map_or(Ok(()), outputs::check_writable)
    })?;
    launch_checks::expected_ranks(options, world.size())?;
    let computation = world.agree(job.prepare())?;
    let site = claim_site(job, world, report)?;

    let mut recorder = emergency::Recorder::default();
    let mut after_case = |report: &Report| recorder.record(report);
    let mut suite = Suite::new(&site, settings(options, job.seconds_per_case()), report, &mut after_case);
    let output = computation(&mut suite)?;
    if job.probes_speed() && suite.judges_speed() {
        suite.run(&DeviceSpeed, Stage::Alone)?;
    }
    let fault_was_planted = suite.fault_was_planted();

    deadline::enter("writing the output");
    ensure!(options.inject.is_none() || fault_was_planted, "the fault of --inject found nothing on its rank to strike");
    on_root(world, || job.finish(report))?;
    match (job.output(), output) {
        (Some(path), Some(output)) => npy::write(world, path, &output),
        (Some(path), None) => on_root(world, || {
            let is_wrong = report.cases.iter().any(|case| case.status == Status::Wrong);
            ensure!(is_wrong, "{} was not written, because the first case is unsupported", path.display());
            Ok(())
        }),
        (None, _) => Ok(()),
    }
}

fn claim_site(job: &dyn Job, world: &Group, report: &mut Report) -> Result<Site> {
    let options = job.options();
    deadline::enter("opening the GPUs");
    let site = machine::claim(world, &options.backends(), job.gpus_per_rank(), options.seed)?;
    let site = Site { group: site.group.clone().with_transport(launch_checks::transport(options, &site)?), ..site };
    report.ranks = machine::describe_ranks(&site)?;
    report.untested_gpus = machine::untested_gpus(&site, &report.ranks)?;
    report.stack = machine::stack();
    report.judge_hosts();
    on_root(world, || {
        emergency::Recorder::default().record(report).and_then(|()| launch_checks::expected_gpus(options, report))
    })?;
    Ok(site)
}

fn settings(options: &Options, seconds_per_case: f64) -> Settings {
    Settings {
        repeats: options.repeat.map(usize::from),
        time_limit: Duration::from_secs_f64(seconds_per_case),
        injection: options.inject,
        ceilings: true,
        slow_margin: SlowMargin::from_percent(options.slow_margin),
        ..Settings::default()
    }
}
