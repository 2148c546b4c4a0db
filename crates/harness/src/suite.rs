use std::time::Duration;

use anyhow::{Context, Result};
use rankproof_numerics::Digest;
use rankproof_ranks::deadline;
use rankproof_report::{self as report, Ceiling, Report, Seconds, Stage, Status};

use crate::examination::{Examination, Examined, Findings};
use crate::{Case, Injection, Judge, Output, SetUp, Site, Unsupported, Work, Workload, blame, ceiling};

/// How thoroughly cases are run.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The number of timed repeats. Without it, each case has its own, cut short by `time_limit`.
    pub repeats: Option<usize>,
    /// How long one case may go on repeating.
    pub time_limit: Duration,
    /// A fault to plant in the together stage.
    pub injection: Option<Injection>,
    /// Whether to measure the hardware's ceilings.
    pub ceilings: bool,
}

/// The [`Judge`] that checks and times every case, and adds it to rank 0's report.
pub struct Suite<'a> {
    site: &'a Site,
    settings: Settings,
    report: &'a mut Report,
    after_case: &'a mut dyn FnMut(&Report) -> Result<()>,
    /// The site of the workload that is running: `site`, or this rank alone.
    computing: Site,
    stage: Stage,
    fault_planted: bool,
}

impl<'a> Suite<'a> {
    /// Rank 0's `report` must list the ranks. It is shown to `after_case` whenever it grows.
    pub fn new(
        site: &'a Site,
        settings: Settings,
        report: &'a mut Report,
        after_case: &'a mut dyn FnMut(&Report) -> Result<()>,
    ) -> Self {
        Self {
            site,
            settings,
            report,
            after_case,
            computing: site.clone(),
            stage: Stage::Together,
            fault_planted: false,
        }
    }

    /// Runs those of the site's backends that `workload` has. Collective.
    pub fn run(&mut self, workload: &dyn Workload, stage: Stage) -> Result<Option<Output>> {
        let mut site = self.site.narrowed_to(workload);
        if stage == Stage::Alone {
            site.group = site.group.split(site.group.rank());
        }
        (self.computing, self.stage) = (site.clone(), stage);
        if site.backends.is_empty() { Ok(None) } else { workload.run(&site, self) }
    }

    /// Whether the injected fault has found a place to strike. Collective.
    pub fn fault_was_planted(&self) -> bool {
        self.site.group.any(self.fault_planted)
    }

    fn ceiling(&mut self, case: &Case) -> Result<Option<f64>> {
        if !self.settings.ceilings || self.stage == Stage::Alone {
            return Ok(None);
        }
        let (limit, gpu) = (case.limit, case.backend.uses_gpu());
        if let Some(known) = self.report.ceilings.iter().find(|known| (known.limit, known.gpu) == (limit, gpu)) {
            return Ok(Some(known.per_second));
        }
        let per_second = ceiling::measure(limit, &self.site.group, gpu.then(|| self.site.device()))
            .context("measuring a ceiling")?;
        self.report.ceilings.push(Ceiling { limit, gpu, per_second });
        Ok(Some(per_second))
    }

    fn examine(&self, case: &Case, set_up: SetUp) -> Result<Examined> {
        let world = &self.site.group;
        let injection =
            self.settings.injection.filter(|injection| injection.rank == world.rank() && self.stage == Stage::Together);
        let examination = Examination {
            case,
            group: &self.computing.group,
            world,
            repeats: self.settings.repeats,
            time_limit: self.settings.time_limit,
            fault: injection.map(|injection| injection.kind),
            seed: self.site.seed,
        };
        examination.run(set_up)
    }

    fn blank_entry(&self, case: &Case, status: Status) -> report::Case {
        report::Case {
            id: case.id.clone(),
            backend: case.backend,
            stage: self.stage,
            input: case.input.clone(),
            status,
            reason: None,
            value: None,
            digest: None,
            same_bits: case.same_bits,
            checks: Vec::new(),
            failures: Vec::new(),
            seconds: None,
            rank_seconds: Vec::new(),
            phase_seconds: Default::default(),
            counts: Default::default(),
            note: None,
            bytes: 0,
            flops: 0,
            bytes_per_second: None,
            flops_per_second: None,
            ceiling_share: None,
            vendor_id: case.vendor_id.clone().unwrap_or_else(|| case.id.clone()),
        }
    }

    /// The report's entry, from the findings of all ranks.
    fn entry(&self, case: &Case, findings: &[Findings], samples: Vec<f64>, ceiling: Option<f64>) -> report::Case {
        let (failures, parts) = match self.stage {
            Stage::Together => (blame::together(findings), findings),
            Stage::Alone => (blame::alone(findings, &self.report.ranks, case.backend, case.same_bits), &findings[..1]),
        };
        let seconds = Seconds::of(samples);
        let work = parts.iter().fold(Work::default(), |total, part| total + part.work);
        let rate = |amount: u64| (amount > 0 && seconds.median > 0.0).then(|| amount as f64 / seconds.median);
        let limited_rate = match case.limit {
            report::Limit::Copy => rate(work.bytes),
            report::Limit::Dgemm => rate(work.flops),
        };
        let mut entry = report::Case {
            reason: failures
                .first()
                .map(|failure| format!("{}: {failure}", self.report.describe_ranks(&failure.ranks))),
            value: findings[0].value,
            digest: Some(parts.iter().fold(Digest::default(), |total, part| total + Digest(part.digest)).to_string()),
            checks: findings[0].checks.clone(),
            rank_seconds: findings.iter().map(|rank| rank.median_seconds).collect(),
            note: findings[0].note.clone(),
            bytes: work.bytes,
            flops: work.flops,
            bytes_per_second: rate(work.bytes),
            flops_per_second: rate(work.flops),
            ceiling_share: limited_rate.zip(ceiling).map(|(rate, ceiling)| rate / ceiling),
            ..self.blank_entry(case, if failures.is_empty() { Status::Pass } else { Status::Wrong })
        };
        for rank in findings {
            for (worst, check) in entry.checks.iter_mut().zip(&rank.checks) {
                if check.share_of_bound() > worst.share_of_bound() {
                    *worst = check.clone();
                }
            }
            for (name, &seconds) in &rank.phase_seconds {
                let longest = entry.phase_seconds.entry(name.clone()).or_default();
                *longest = longest.max(seconds);
            }
        }
        for (name, count) in parts.iter().flat_map(|part| &part.counts) {
            *entry.counts.entry(name.clone()).or_default() += count;
        }
        report::Case { failures, seconds: Some(seconds), ..entry }
    }

    /// Adds rank 0's `entry` to the report, and tells every rank whether it is right.
    fn publish(&mut self, entry: Option<report::Case>) -> Result<bool> {
        let wrong = entry.as_ref().is_some_and(|entry| entry.status == Status::Wrong);
        let shown = entry.map_or(Ok(()), |entry| {
            for failure in entry.failures.iter().filter(|failure| !failure.ranks.is_empty()) {
                self.report.accuse(
                    failure.ranks.clone(),
                    format!("{} on {}, {}: {failure}", entry.id, entry.backend, entry.stage),
                );
            }
            self.report.cases.push(entry);
            (self.after_case)(self.report)
        });
        self.site.group.agree(shown)?;
        Ok(!self.site.group.any(wrong))
    }
}

impl Judge for Suite<'_> {
    fn case(&mut self, case: Case, set_up: SetUp) -> Result<Option<Vec<f64>>> {
        let name = format!("{} on {}", case.id, case.backend);
        deadline::enter(format!("{name}, {}", self.stage));
        let ceiling = self.ceiling(&case)?;
        let Examined { findings, samples, result } = match self.examine(&case, set_up) {
            Ok(examined) => examined,
            Err(error) => {
                let Unsupported(reason) = error.downcast().context(name)?;
                let entry = report::Case { reason: Some(reason), ..self.blank_entry(&case, Status::Unsupported) };
                self.publish(self.site.group.is_root().then_some(entry))?;
                return Ok(None);
            }
        };
        self.fault_planted |= findings.fault_planted;
        let entry = self.site.group.gather(&findings).map(|findings| self.entry(&case, &findings, samples, ceiling));
        Ok(self.publish(entry)?.then_some(result))
    }
}
