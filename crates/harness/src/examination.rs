//! One case on one rank: the exact run, the checked run, and the timed repeats.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rankproof_numerics::Seeded;
use rankproof_ranks::{Group, Reduction, deadline};
use rankproof_report::{Check, Estimate, Failure, Number, Seconds, Spent};
use serde::{Deserialize, Serialize};

use crate::evidence::{Origin, Standard, Step};
use crate::{Case, Evidence, Fault, FaultKind, Operands, SameBits, SetUp, Trial, Turn, Work};

/// Fewer repeats give no median worth the name, whatever they cost.
const FEWEST_REPEATS: usize = 3;

/// One of a case's executions, in the order in which they happen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Execution {
    Integers,
    Checked,
    Repeat(usize),
}

/// What one rank saw of one case.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Findings {
    pub checks: Vec<Check>,
    pub compared: usize,
    /// The first failure, with its execution and step.
    pub failure: Option<((Execution, usize), Failure)>,
    /// This rank's term of the result's digest.
    pub digest: u64,
    pub value: Option<Number>,
    pub work: Work,
    pub seconds: Option<Estimate>,
    pub phase_seconds: BTreeMap<String, f64>,
    pub spent: Spent,
    pub counts: Vec<(String, u64)>,
    pub note: Option<String>,
    pub fault_planted: bool,
}

/// How a case is to be examined.
pub(crate) struct Examination<'a> {
    pub case: &'a Case,
    /// The ranks that compute it.
    pub group: &'a Group,
    /// The ranks that repeat it in step: `group`, or all that compute it alone.
    pub world: &'a Group,
    /// The user's number of repeats.
    pub repeats: Option<usize>,
    /// Without that, repeats stop after this long, checking included.
    pub time_limit: Duration,
    /// The fault that this rank is to suffer.
    pub fault: Option<FaultKind>,
    pub seed: u64,
    /// Ranks that compute alone can take turns, so that they do not slow each other. All have one count.
    pub turn: Turn,
}

/// The outcome on one rank.
pub(crate) struct Examined {
    pub findings: Findings,
    /// The slowest rank's time in each repeat.
    pub samples: Vec<f64>,
    /// The values of the last step of the checked run.
    pub result: Vec<f64>,
}

impl Examination<'_> {
    pub fn run(&self, set_up: SetUp) -> Result<Examined> {
        let (start, mut findings) = (Instant::now(), Findings::default());
        if self.case.is_product {
            let mut trial = timed(&mut findings.spent.set_up, || set_up(Operands::Integers))?;
            self.execute(&mut *trial, Execution::Integers, Standard::Reference, &mut findings)?;
            timed(&mut findings.spent.set_up, || drop(trial));
        }
        let mut trial = timed(&mut findings.spent.set_up, || set_up(Operands::Reals))?;
        // The checked run is the warm-up too.
        let (mut checked, _) = self.execute(&mut *trial, Execution::Checked, Standard::Reference, &mut findings)?;
        let mut samples = self.repeat(&mut *trial, &checked, &mut findings)?;
        self.world.reduce(&mut samples, Reduction::Max);
        ensure!(self.group.total(findings.compared) > 0, "{} checked nothing", self.case.id);

        let result = checked.pop().expect("something was compared");
        let combined = result.origin == Origin::Combined;
        findings.digest = if combined && !self.group.is_root() { 0 } else { result.digest.0 };
        findings.value = (combined && result.values.len() == 1).then(|| Number(result.values[0]));
        findings.work = trial.work();
        timed(&mut findings.spent.set_up, || drop(trial));
        findings.spent.checking = start.elapsed().as_secs_f64() - findings.spent.set_up - findings.spent.computing;
        Ok(Examined { findings, samples, result: Arc::unwrap_or_clone(result.values) })
    }

    fn repeat(&self, trial: &mut dyn Trial, checked: &[Step], findings: &mut Findings) -> Result<Vec<f64>> {
        let standard = match self.case.same_bits {
            SameBits::Never => Standard::BitsOrReference(checked),
            _ => Standard::Bits(checked),
        };
        let start = Instant::now();
        let (mut samples, mut phases, mut bad_repeats) = (Vec::new(), BTreeMap::<_, Vec<f64>>::new(), 0.0);
        for repeat in 1..=self.repeats.unwrap_or(self.case.repeats) {
            let (steps, duration) = self.execute(trial, Execution::Repeat(repeat), standard, findings)?;
            bad_repeats += f64::from(steps.iter().any(|step| step.failure.is_some()));
            samples.push(duration.as_secs_f64());
            let remarks = trial.remarks();
            for (name, duration) in remarks.phases {
                phases.entry(name).or_default().push(duration.as_secs_f64());
            }
            (findings.counts, findings.note) = (remarks.counts, remarks.note);
            if self.repeats.is_none() && repeat >= FEWEST_REPEATS && self.world.any(start.elapsed() > self.time_limit) {
                break;
            }
        }
        findings.checks.push(Check { name: "bad repeats".into(), error: Number(bad_repeats), bound: Number(0.0) });
        findings.seconds = Estimate::of(&samples);
        findings.phase_seconds =
            phases.into_iter().map(|(name, samples)| (name.into(), Seconds::of(samples).median)).collect();
        Ok(samples)
    }

    fn execute(
        &self,
        trial: &mut dyn Trial,
        execution: Execution,
        standard: Standard,
        findings: &mut Findings,
    ) -> Result<(Vec<Step>, Duration)> {
        let due = self.fault.filter(|&kind| self.strikes(kind, execution));
        let mut fault = due.map_or_else(Fault::default, Fault::new);
        trial.reset()?;
        self.world.barrier();
        let (first_turn, mut duration) = (Instant::now(), Duration::ZERO);
        for turn in 0..self.turn.count {
            if turn == self.turn.index {
                let start = Instant::now();
                trial.execute(&mut fault)?;
                fault.offer_rank(start);
                duration = start.elapsed();
                deadline::progress();
            }
            if self.turn.count > 1 {
                self.world.idle_until_all_arrive(Duration::MAX);
            }
        }
        findings.spent.computing += first_turn.elapsed().as_secs_f64();
        findings.fault_planted |= due.is_some() && !fault.is_pending();

        let mut evidence = Evidence::new(self.group, standard);
        trial.observe(&mut evidence)?;
        findings.record(execution, &evidence.steps);
        Ok((evidence.steps, duration))
    }

    /// Whether this execution suffers the fault. A low bit lies within any bound, so it flips where bits are promised.
    fn strikes(&self, kind: FaultKind, execution: Execution) -> bool {
        match (kind, self.case.same_bits) {
            (FaultKind::Bitflip, SameBits::Never) if self.case.is_product => execution == Execution::Integers,
            (FaultKind::Bitflip, _) => {
                let sure_repeats = self.repeats.unwrap_or(FEWEST_REPEATS.min(self.case.repeats));
                execution
                    == Execution::Repeat(1 + Seeded::new(self.seed, "faulty repeat").bits(0) as usize % sure_repeats)
            }
            (FaultKind::Nan | FaultKind::Stale | FaultKind::Hang | FaultKind::Crash, _) => {
                execution == Execution::Checked
            }
            // The exact run would catch any size of error, and so tell nothing of the bounds.
            (FaultKind::RelativeError(_), _) => execution != Execution::Integers,
            (FaultKind::F32 | FaultKind::Slow, _) => true,
        }
    }
}

/// Adds the time of `work` to `seconds`.
fn timed<T>(seconds: &mut f64, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    *seconds += start.elapsed().as_secs_f64();
    result
}

impl Findings {
    fn record(&mut self, execution: Execution, steps: &[Step]) {
        for (number, step) in steps.iter().enumerate() {
            let (name, repeat) = match execution {
                Execution::Integers => (format!("{} on integers", step.name), None),
                Execution::Checked => (step.name.clone(), None),
                Execution::Repeat(repeat) => (step.name.clone(), Some(repeat)),
            };
            if let (None, Some(failure)) = (&self.failure, &step.failure) {
                self.failure = Some(((execution, number), Failure { check: name.clone(), repeat, ..failure.clone() }));
            }
            if repeat.is_none() {
                self.compared += step.comparison.compared;
                self.checks.push(Check {
                    name,
                    error: Number(step.comparison.error),
                    bound: Number(step.comparison.bound),
                });
            }
        }
    }
}
