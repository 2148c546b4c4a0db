use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use rankproof_harness::{BadInput, FaultKind, Size, Suite};
use rankproof_report::{Case, Report, Status, Verdict};

use super::run::Family;
use super::{Computation, Job, report};
use crate::options::{Options, one_of};

/// The deadline of the jobs in which a rank hangs. Their kernels are in the cache by then.
const HANG_SECONDS: &str = "4";

#[derive(clap::Args)]
pub struct Selftest {
    /// The workloads to plant faults in [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = one_of::<Family>())]
    only: Vec<Family>,
    #[command(flatten)]
    options: Options,
}

impl Selftest {
    /// These faults end a job, so each gets one of its own.
    fn end_a_job(&self, family: Family, kind: FaultKind, ranks: usize) -> Result<String> {
        let (victim, folder) = (Suite::selftest_victim(ranks), tempfile::tempdir()?);
        let path = folder.path().join("report.json");
        let mut job = Command::new(std::env::current_exe()?);
        job.args(["run", "--level", "small", "--only", &family.to_string(), "--np", &ranks.to_string()]);
        job.args(["--backend", &self.options.backend_list(), "--inject", &format!("{kind}@{victim}"), "--json"])
            .arg(&path);
        job.args((kind == FaultKind::Hang).then_some(["--timeout", HANG_SECONDS]).into_iter().flatten());
        let status = job.stdout(Stdio::null()).stderr(Stdio::null()).status().context("cannot start the job")?;

        let report = report::read(&path)?;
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

    fn prepare(&self) -> Result<Computation<'_>> {
        ensure!(
            self.options.inject.is_none(),
            BadInput("selftest plants its own faults, so it takes no --inject".into())
        );
        Ok(Box::new(|suite| {
            for family in Family::chosen(&self.only) {
                suite.selftest(&family.to_string(), &family.workloads(Size::Small))?;
            }
            suite.selftest_speed().map(|()| None)
        }))
    }

    /// The faulty rank has a neighbour on each side, which must not be blamed.
    fn least_ranks(&self) -> usize {
        3
    }

    fn probes_speed(&self) -> bool {
        false
    }

    fn extend(&self, report: &mut Report, may_launch: bool) {
        let (ranks, backend) = (report.ranks.len(), self.options.backends()[0]);
        for family in Family::chosen(&self.only) {
            let clean = format!("selftest/{family}/clean");
            let applies = report.cases.iter().any(|case| case.id == clean && case.status == Status::Pass);
            for kind in [FaultKind::Hang, FaultKind::Crash] {
                let result = (applies && may_launch)
                    .then(|| self.end_a_job(family, kind, ranks).map_err(|error| format!("{error:#}")));
                let entry = Suite::selftest_entry(&family.to_string(), &kind.to_string(), backend, ranks, result);
                let reason = if may_launch {
                    entry.reason.clone()
                } else {
                    Some("it would end this job; run selftest without a launcher".into())
                };
                report.cases.push(Case { reason, ..entry });
            }
        }
        report.conclude(report.error.clone());
    }
}
