//! Shows that the checks bite: plants faults, and requires them to be caught and blamed on the right rank.

use anyhow::Result;
use rankproof_report::peers::SlowMargin;
use rankproof_report::{Backend, Case, Number, Report, Stage, Status};

use crate::probes::DeviceSpeed;
use crate::{FaultKind, Injection, Settings, Suite, Workload};

/// Relative errors are tried from one unit in the last place up to that of single precision.
const ERROR_EXPONENTS: (i32, i32) = (-52, -24);
/// Half speed is an excess of 100%; half of that leaves room for noise on either side.
const SLOW_PERCENT: f64 = 50.0;
/// A busy host can slow the peers just as much for a moment. Blaming the wrong rank gets no second attempt.
const SLOW_ATTEMPTS: usize = 4;

/// What became of a fault, on rank 0.
enum Outcome {
    Caught(usize),
    /// No case noticed it.
    Missed(String),
    /// A case blamed another rank, or one that had no fault.
    Misjudged(String),
    DoesNotApply,
}

impl Suite<'_> {
    /// The rank that suffers the faults. It has neighbours, which must not be blamed.
    pub fn selftest_victim(ranks: usize) -> usize {
        ranks / 2
    }

    /// Adds `selftest/NAME/KIND` for each fault in the data of `workloads`. Collective.
    pub fn selftest(&mut self, name: &str, workloads: &[Box<dyn Workload>]) -> Result<()> {
        let (clean, _) = self.rehearse(workloads, Stage::Together, None)?;
        let alarm = clean.cases.iter().find(|case| case.status == Status::Wrong);
        let outcome = match (alarm, clean.cases.iter().filter(|case| case.status == Status::Pass).count()) {
            (Some(case), _) => Outcome::Misjudged(format!(
                "{} is wrong with no fault planted: {}",
                case.title(),
                case.reason.as_deref().unwrap_or_default()
            )),
            (None, 0) => Outcome::DoesNotApply,
            (None, passed) => Outcome::Caught(passed),
        };
        self.add_outcome(name, "clean", outcome, "no alarm", None)?;

        for kind in [FaultKind::Bitflip, FaultKind::Nan, FaultKind::Stale, FaultKind::F32] {
            let outcome = self.plant(workloads, Stage::Together, kind)?;
            self.add_outcome(name, &kind.to_string(), outcome, "caught and located", None)?;
        }
        self.find_smallest_error(name, workloads)
    }

    /// Adds `selftest/device/slow`. Collective.
    pub fn selftest_speed(&mut self) -> Result<()> {
        let mut outcome = Outcome::DoesNotApply;
        for _ in (0..SLOW_ATTEMPTS).filter(|_| self.site.group.size() > 1) {
            outcome = self.plant(&[Box::new(DeviceSpeed)], Stage::Alone, FaultKind::Slow)?;
            if !self.site.group.any(matches!(outcome, Outcome::Missed(_))) {
                break;
            }
        }
        self.add_outcome("device", "slow", outcome, "caught and located", None)
    }

    /// By bisection, the smallest power of two that every case catches as a lasting error in one value.
    fn find_smallest_error(&mut self, name: &str, workloads: &[Box<dyn Workload>]) -> Result<()> {
        let (mut lowest, mut highest) = ERROR_EXPONENTS;
        let (mut exponent, mut smallest, mut last_miss) = (lowest, None, Outcome::DoesNotApply);
        while lowest <= highest {
            let outcome = self.plant(workloads, Stage::Together, FaultKind::RelativeError(exponent))?;
            if self.site.group.any(matches!(outcome, Outcome::Caught(_))) {
                (smallest, highest) = (Some((2f64.powi(exponent), outcome)), exponent - 1);
            } else {
                (last_miss, lowest) = (outcome, exponent + 1);
            }
            exponent = (lowest + highest).div_euclid(2);
        }
        let (error, outcome) = smallest.map_or((None, last_miss), |(error, outcome)| (Some(error), outcome));
        self.add_outcome(
            name,
            "smallest-error",
            outcome,
            &format!("a relative error of {:.1e} is caught", error.unwrap_or(0.0)),
            error,
        )
    }

    fn plant(&self, workloads: &[Box<dyn Workload>], stage: Stage, kind: FaultKind) -> Result<Outcome> {
        let victim = Self::selftest_victim(self.site.group.size());
        let (report, struck) = self.rehearse(workloads, stage, Some(Injection { kind, rank: victim }))?;
        let is_located = |case: &Case| match kind {
            FaultKind::Slow => case.slow_ranks == [victim],
            // A message that arrives stale is blamed on its link.
            FaultKind::Stale => matches!(&case.failures[..], [failure] if failure.ranks.last() == Some(&victim)),
            _ => matches!(&case.failures[..], [failure] if failure.ranks == [victim]),
        };
        let mut struck: Vec<&Case> = struck.into_iter().map(|place| &report.cases[place]).collect();
        struck.dedup_by_key(|case| case.key());
        // One case that names a slow rank is enough for the verdict, and a busy host can blur another.
        if kind == FaultKind::Slow && struck.iter().any(|case| is_located(case)) {
            struck.retain(|case| case.status != Status::Pass);
        }
        let fault_in = |case: &Case| format!("the fault on rank {victim} in {}", case.title());
        // A wrong blame comes before a miss.
        Ok(match struck.iter().filter(|case| !is_located(case)).min_by_key(|case| case.reason.is_none()) {
            Some(case @ Case { reason: Some(blame), .. }) => {
                Outcome::Misjudged(format!("{} was blamed on {blame}", fault_in(case)))
            }
            Some(case) => Outcome::Missed(format!("{} was not caught", fault_in(case))),
            None if struck.is_empty() => Outcome::DoesNotApply,
            None => Outcome::Caught(struck.len()),
        })
    }

    /// Runs `workloads` into a report of their own, and says which of its cases the fault struck.
    fn rehearse(
        &self,
        workloads: &[Box<dyn Workload>],
        stage: Stage,
        injection: Option<Injection>,
    ) -> Result<(Report, Vec<usize>)> {
        let mut report = Report {
            ranks: self.report.ranks.clone(),
            ..Report::unfinished(String::new(), self.site.seed, String::new())
        };
        let repeats = Some(if stage == Stage::Alone { 11 } else { 1 });
        let settings = Settings {
            repeats,
            injection,
            slow_margin: SlowMargin::from_percent(Some(SLOW_PERCENT)),
            ..Settings::default()
        };
        let mut ignore = |_: &Report| Ok(());
        let mut suite = Suite::new(self.site, settings, &mut report, &mut ignore);
        workloads.iter().try_for_each(|workload| suite.run(&**workload, stage).map(drop))?;
        let struck = suite.struck;
        Ok((report, struck))
    }

    fn add_outcome(
        &mut self,
        name: &str,
        fault: &str,
        outcome: Outcome,
        success: &str,
        value: Option<f64>,
    ) -> Result<()> {
        let result = match outcome {
            Outcome::Caught(cases) => Some(Ok(format!("{success} in {cases} cases"))),
            Outcome::Missed(reason) | Outcome::Misjudged(reason) => Some(Err(reason)),
            Outcome::DoesNotApply => None,
        };
        let entry = Self::selftest_entry(name, fault, self.site.backends[0], self.site.group.size(), result);
        self.publish(self.site.group.is_root().then_some(Case { value: value.map(Number), ..entry })).map(drop)
    }

    /// The report's entry for one fault: how it was caught, how it was missed, or none if it does not apply.
    pub fn selftest_entry(
        name: &str,
        fault: &str,
        backend: Backend,
        ranks: usize,
        result: Option<Result<String, String>>,
    ) -> Case {
        let (status, note, reason) = match result {
            Some(Ok(note)) => (Status::Pass, Some(note), None),
            Some(Err(reason)) => (Status::Wrong, None, Some(reason)),
            None => (Status::Unsupported, None, Some("the fault does not apply".into())),
        };
        let blank =
            Case::new(format!("selftest/{name}/{fault}"), backend, Stage::Together, "planted faults".into(), status);
        Case { rank_count: ranks, note, reason, ..blank }
    }
}
