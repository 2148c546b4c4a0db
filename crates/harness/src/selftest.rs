//! Shows that the checks work: plants faults, and requires them to be caught and blamed on the right rank.

use anyhow::Result;
use rankproof_report::hardware::{GpuTest, Observed, Part, Path};
use rankproof_report::{Backend, Case, CaseName, Number, Observation, Stage, Status};
use rankproof_verdict::nominal::{self, Judgement};
use rankproof_verdict::{SlowMargin, gpu_faults};

use crate::fault::DRIFT_EXPONENT;
use crate::{FaultKind, Injection, Plan, Runner, Settings};

/// The exponent of one unit in the last place.
const SMALLEST_EXPONENT: i32 = -52;
/// Half speed is an excess of 100%; half of that leaves room for noise on either side.
const SLOW_PERCENT: f64 = 50.0;
/// A busy host can slow the peers just as much for a moment. Blaming the wrong rank gets no second attempt.
const SLOW_ATTEMPTS: usize = 4;

/// What became of a fault, on rank 0.
enum Outcome {
    /// In this many cases.
    Caught(usize),
    /// A case did not notice it.
    Missed(String),
    /// A case blamed another rank, or one that had no fault.
    Misjudged(String),
    DoesNotApply,
}

/// The rank that gets the faults. It has neighbours, which must not be blamed.
pub fn faulty_rank(ranks: usize) -> usize {
    ranks / 2
}

/// The report's entry for one fault: how it was caught, how it was missed, or none if it does not apply.
pub fn entry(name: &str, fault: &str, backend: Backend, ranks: usize, result: Option<Result<String, String>>) -> Case {
    let (status, note, reason) = match result {
        Some(Ok(note)) => (Status::Pass, Some(note), None),
        Some(Err(reason)) => (Status::Wrong, None, Some(reason)),
        None => (Status::Unsupported, None, Some("the fault does not apply".into())),
    };
    let name = CaseName {
        id: format!("selftest/{name}/{fault}"),
        backend,
        stage: Stage::Together,
        input: "planted faults".into(),
    };
    Case { rank_count: ranks, note, reason, ..Case::new(name, status) }
}

/// Plants faults in the cases of one plan, and adds an entry `selftest/NAME/FAULT` for each. Every method
/// is collective.
pub struct Selftest<'a, 'r> {
    /// It records the entries.
    pub runner: &'a mut Runner<'r>,
    /// The middle part of their ids.
    pub name: &'a str,
    /// The backend under which they are listed.
    pub backend: Backend,
    /// The cases to plant faults in.
    pub plan: &'a Plan<'a>,
}

impl Selftest<'_, '_> {
    /// Runs the plan without a fault, and then with each fault in the data.
    pub fn wrong_values(&mut self) -> Result<()> {
        self.clean()?;
        for kind in [FaultKind::Bitflip, FaultKind::Stale, FaultKind::F32] {
            self.one_fault(kind)?;
        }
        self.nan_in_every_step()?;
        self.smallest_error()
    }

    /// Runs a plan of tests of single GPUs without a fault, and then with this one.
    pub fn hardware(&mut self, kind: FaultKind) -> Result<()> {
        self.clean()?;
        self.one_fault(kind)
    }

    fn one_fault(&mut self, kind: FaultKind) -> Result<()> {
        let outcome = self.plant(kind, 0)?;
        self.add(&kind.to_string(), outcome, "caught and located", None);
        Ok(())
    }

    fn clean(&mut self) -> Result<()> {
        let (clean, _) = self.run_with(None)?;
        let alarm = clean.iter().find(|case| case.status == Status::Wrong);
        let outcome = match (alarm, clean.iter().filter(|case| case.status == Status::Pass).count()) {
            (Some(case), _) => Outcome::Misjudged(format!(
                "{} is wrong with no fault planted: {}",
                case.title(),
                case.reason.as_deref().unwrap_or_default()
            )),
            (None, 0) => Outcome::DoesNotApply,
            (None, passed) => Outcome::Caught(passed),
        };
        self.add("clean", outcome, "no alarm", None);
        Ok(())
    }

    /// Plants the error of `--inject drift`, which repeats in every execution. The entry is named `fault`.
    pub fn drift(&mut self, fault: &str) -> Result<()> {
        let outcome = self.plant(FaultKind::RelativeError(DRIFT_EXPONENT), 0)?;
        self.add(fault, outcome, &error_is_caught(DRIFT_EXPONENT), None);
        Ok(())
    }

    /// Makes one rank slow, in a plan of cases whose times are compared.
    pub fn slow_rank(&mut self) -> Result<()> {
        let mut outcome = Outcome::DoesNotApply;
        for _ in (0..SLOW_ATTEMPTS).filter(|_| self.runner.placement.group.size() > 1) {
            outcome = self.plant(FaultKind::Slow, 0)?;
            if !self.on_rank_0(matches!(outcome, Outcome::Missed(_))) {
                break;
            }
        }
        self.add("slow", outcome, "caught and located", None);
        Ok(())
    }

    fn nan_in_every_step(&mut self) -> Result<()> {
        let (mut outcome, mut steps) = (self.plant(FaultKind::Nan, 0)?, 1);
        while self.on_rank_0(matches!(outcome, Outcome::Caught(_))) {
            let next = self.plant(FaultKind::Nan, steps)?;
            if !self.on_rank_0(!matches!(next, Outcome::DoesNotApply)) {
                break;
            }
            (outcome, steps) = (if matches!(next, Outcome::Caught(_)) { outcome } else { next }, steps + 1);
        }
        self.add("nan", outcome, &format!("caught at each of up to {steps} steps"), None);
        Ok(())
    }

    /// By bisection, the smallest power of two that every case catches as a repeating error in one value.
    fn smallest_error(&mut self) -> Result<()> {
        let (mut lowest, mut highest) = (SMALLEST_EXPONENT, DRIFT_EXPONENT);
        let (mut exponent, mut smallest, mut last_miss) = (lowest, None, Outcome::DoesNotApply);
        while lowest <= highest {
            let outcome = self.plant(FaultKind::RelativeError(exponent), 0)?;
            if self.on_rank_0(matches!(outcome, Outcome::Caught(_))) {
                (smallest, highest) = (Some((exponent, outcome)), exponent - 1);
            } else {
                (last_miss, lowest) = (outcome, exponent + 1);
            }
            exponent = (lowest + highest).div_euclid(2);
        }
        let value = smallest.as_ref().map(|&(exponent, _)| 2f64.powi(exponent));
        let (exponent, outcome) = smallest.unwrap_or((DRIFT_EXPONENT, last_miss));
        self.add("smallest-error", outcome, &error_is_caught(exponent), value);
        Ok(())
    }

    /// Tells every rank whether `condition`, which can hold only on rank 0, does.
    fn on_rank_0(&self, condition: bool) -> bool {
        self.runner.placement.group.any(condition)
    }

    fn plant(&self, kind: FaultKind, step: usize) -> Result<Outcome> {
        let rank = faulty_rank(self.runner.placement.group.size());
        let (mut cases, injected) = self.run_with(Some(Injection { kind, rank, step }))?;
        let is_located = |case: &Case| match (kind, &case.failures[..]) {
            _ if !case.gpus.is_empty() => names_the_gpu(case, rank),
            (FaultKind::Slow, _) => case.slow_ranks == [rank],
            // A message that arrives stale is blamed on its link.
            (FaultKind::Stale, [failure]) => failure.ranks.last() == Some(&rank),
            // A later step may be a value that all ranks have made together.
            (_, [failure]) => failure.ranks == [rank] || step > 0 && failure.ranks.is_empty(),
            _ => false,
        };
        cases.retain(|case| injected.contains(&case.name()) && !has_unjudged_speed(case, rank));
        // One case that names a slow rank is enough for the verdict, and a busy host can blur another.
        if kind == FaultKind::Slow && cases.iter().any(is_located) {
            cases.retain(|case| case.status != Status::Pass);
        }
        let fault_in = |case: &Case| format!("the fault on rank {rank} in {} ({})", case.title(), case.input);
        // A wrong blame comes before a miss.
        Ok(match cases.iter().filter(|case| !is_located(case)).min_by_key(|case| case.reason.is_none()) {
            Some(case @ Case { reason: Some(blame), .. }) => {
                Outcome::Misjudged(format!("{} was blamed on {blame}", fault_in(case)))
            }
            Some(case) => Outcome::Missed(format!("{} was not caught", fault_in(case))),
            None if cases.is_empty() => Outcome::DoesNotApply,
            None => Outcome::Caught(cases.len()),
        })
    }

    /// Runs the plan outside the report. On rank 0, it returns the judged cases, and which got the fault.
    fn run_with(&self, injection: Option<Injection>) -> Result<(Vec<Case>, Vec<CaseName>)> {
        let settings = match injection {
            Some(Injection { kind: FaultKind::Slow, .. }) => {
                Settings { repeats: Some(11), slow_margin: SlowMargin(Some(SLOW_PERCENT)), ..Settings::default() }
            }
            _ => Settings { repeats: Some(1), ..Settings::default() },
        };
        let mut ignore = |_| ();
        let ranks = self.runner.report.ranks.clone();
        let mut runner = Runner::new(self.runner.placement, ranks, Settings { injection, ..settings }, &mut ignore);
        runner.run(self.plan)?;
        Ok((runner.report.cases, runner.injected))
    }

    fn add(&mut self, fault: &str, outcome: Outcome, success: &str, value: Option<f64>) {
        let result = match outcome {
            Outcome::Caught(cases) => Some(Ok(format!("{success} in {cases} cases"))),
            Outcome::Missed(reason) | Outcome::Misjudged(reason) => Some(Err(reason)),
            Outcome::DoesNotApply => None,
        };
        let entry = entry(self.name, fault, self.backend, self.runner.placement.group.size(), result);
        self.runner.observe(Observation::Case(Box::new(Case { value: value.map(Number), ..entry })));
    }
}

/// Whether a test of single GPUs blames this rank alone, and names every unit and type that got the fault.
fn names_the_gpu(case: &Case, rank: usize) -> bool {
    let faults = gpu_faults(case);
    let is_complete = |test: &GpuTest| match &test.observed {
        Observed::Units(units) => units.units.iter().all(|planted| {
            faults.iter().any(|fault| matches!(&fault.part, Part::Unit { unit, .. } if unit == planted))
        }),
        Observed::Products(products) => products.mismatches.len() == products.precisions.len(),
        _ => true,
    };
    let is_alone = !faults.is_empty() && faults.iter().all(|fault| fault.test.rank == rank);
    is_alone && case.gpus.iter().filter(|test| test.rank == rank).all(is_complete)
}

/// Such as on a GPU that the ranks share. Only the memory's floor is above half of a healthy rate.
fn has_unjudged_speed(case: &Case, rank: usize) -> bool {
    case.gpus.iter().filter(|test| test.rank == rank).any(|test| match &test.observed {
        Observed::Speed(speed) => (speed.rates.iter())
            .any(|rate| rate.path == Path::Memory && matches!(nominal::judge(speed, rate), Judgement::NotJudged(_))),
        _ => false,
    })
}

fn error_is_caught(exponent: i32) -> String {
    format!("a repeating relative error of 2^{exponent} ({:.1e}) is caught", 2f64.powi(exponent))
}
