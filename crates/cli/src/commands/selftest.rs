use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use rankproof_harness::probes::DeviceSpeed;
use rankproof_harness::{FaultKind, Output, Plan, Runner, Size, selftest};
use rankproof_report::{Case, Report, Stage, Status, Verdict};

use super::run::Family;
use crate::job::Job;
use crate::options::{Options, one_of};
use crate::stored;

/// The deadline of the jobs in which a rank hangs. Their kernels are in the cache by then.
const HANG_SECONDS: &str = "4";

#[derive(clap::Args)]
pub struct Selftest {
    /// Also plant a repeating error at the sizes of this level of `run`, and of those below it
    #[arg(long, default_value = "quick")]
    level: Level,
    /// The workloads and tests to plant faults in [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = one_of::<Family>())]
    only: Vec<Family>,
    #[command(flatten)]
    options: Options,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Level {
    /// Only those of the cases that each rank computes alone
    Small,
    Quick,
    Standard,
}

impl Selftest {
    /// Those of the chosen families that are workloads.
    fn workloads(&self) -> impl Iterator<Item = Family> {
        Family::chosen(&self.only).into_iter().filter(|family| !family.workloads(Size::Small).is_empty())
    }

    /// These faults end a job, so each gets one of its own.
    fn end_a_job(&self, family: Family, kind: FaultKind, ranks: usize) -> Result<String> {
        let (victim, folder) = (selftest::faulty_rank(ranks), tempfile::tempdir()?);
        let path = folder.path().join("report.json");
        let mut job = Command::new(std::env::current_exe()?);
        job.args(["run", "--level", "small", "--only", &family.to_string(), "--np", &ranks.to_string()]);
        job.args(["--backend", &self.options.backend_list(), "--inject", &format!("{kind}@{victim}"), "--json"])
            .arg(&path);
        job.args((kind == FaultKind::Hang).then_some(["--timeout", HANG_SECONDS]).into_iter().flatten());
        let status = job
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status()
            .context("cannot start the job")?;

        let report = stored::read(&path)?;
        let accused: Vec<_> = report.suspects.iter().map(|suspect| &suspect.ranks).collect();
        let ended_well = status.code() == Some(Verdict::Error.exit_status().into()) && accused == [&[victim]];
        ensure!(ended_well, "the fault on rank {victim} gave {status} and {}", report.verdict_line());
        Ok(format!("the job ended: {}", report.suspects[0].reason))
    }
}

impl Job for Selftest {
    fn options(&self) -> &Options {
        &self.options
    }

    fn check_arguments(&self) -> Result<()> {
        let Options { inject, repeat, slow_margin, case, .. } = &self.options;
        let flags = [
            ("--inject", inject.is_some()),
            ("--repeat", repeat.is_some()),
            ("--slow-margin", slow_margin.is_some()),
            ("--case", !case.is_empty()),
        ];
        match flags.iter().find(|(_, is_given)| *is_given) {
            Some((flag, _)) => bail!("selftest chooses its own faults, cases and repeats, so it takes no {flag}"),
            None => Ok(()),
        }
    }

    /// It only tells which libraries are needed.
    fn plan(&self) -> Result<Plan<'static>> {
        let workloads = Family::chosen(&self.only).into_iter().flat_map(|family| family.workloads(Size::Small));
        let tests = Family::chosen(&self.only).into_iter().flat_map(Family::quick_hardware_tests);
        Ok(self
            .options
            .plan()
            .then_hardware(tests)
            .then(Stage::Alone, DeviceSpeed)
            .then_all(Stage::Together, workloads))
    }

    fn execute(&self, runner: &mut Runner, _: &Plan) -> Result<Option<Output>> {
        let (backend, ranks) = (self.options.backends()[0], runner.rank_count());
        for family in Family::chosen(&self.only) {
            let plan = &self.options.plan().then_hardware(family.quick_hardware_tests());
            if plan.names().next().is_some() {
                let fault = if family == Family::Speed { FaultKind::Slow } else { FaultKind::Bitflip };
                selftest::Selftest { runner, name: &family.to_string(), backend, plan }.hardware(fault)?;
            }
        }
        for family in self.workloads() {
            let (name, plan_at) = (&family.to_string(), |size| {
                let mut plan = self.options.plan().then_all(Stage::Together, family.workloads(size));
                plan.retain(|case, _| case.least_ranks <= ranks && !case.hides_drift);
                plan
            });
            selftest::Selftest { runner, name, backend, plan: &plan_at(Size::Small) }.wrong_values()?;
            for (level, size) in [(Level::Quick, Size::Quick), (Level::Standard, Size::Standard)] {
                if level <= self.level {
                    selftest::Selftest { runner, name, backend, plan: &plan_at(size) }
                        .drift(&format!("drift-at-{level}"))?;
                }
            }
        }
        let plan = &self.options.plan().then(Stage::Alone, DeviceSpeed);
        selftest::Selftest { runner, name: "device", backend, plan }.slow_rank().map(|()| None)
    }

    /// The faulty rank has a neighbour on each side, which must not be blamed.
    fn least_ranks(&self) -> usize {
        3
    }

    fn adds_device_speed(&self) -> bool {
        false
    }

    fn finish(&self, report: &mut Report, may_launch: bool) -> Result<()> {
        let (ranks, backend) = (report.ranks.len(), self.options.backends()[0]);
        for family in self.workloads() {
            let clean = format!("selftest/{family}/clean");
            let applies = report.cases.iter().any(|case| case.id == clean && case.status == Status::Pass);
            for kind in [FaultKind::Hang, FaultKind::Crash] {
                let result = (applies && may_launch)
                    .then(|| self.end_a_job(family, kind, ranks).map_err(|error| format!("{error:#}")));
                let entry = selftest::entry(&family.to_string(), &kind.to_string(), backend, ranks, result);
                let reason = if may_launch {
                    entry.reason.clone()
                } else {
                    Some("it would end this job; run selftest without a launcher".into())
                };
                report.cases.push(Case { reason, ..entry });
            }
        }
        Ok(())
    }
}
