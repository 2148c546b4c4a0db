//! What changed between two runs of the same cases.

use std::collections::{BTreeMap, BTreeSet};

use rankproof_report::comparison::{Change, Comparison};
use rankproof_report::text::listed;
use rankproof_report::{Backend, Case, Estimate, Report, SameBits, Stage, Status, Verdict};

/// Two runs that computed different things.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the runs cannot be compared: {0}")]
pub struct Unlike(String);

/// Holds `new` against `base`. A case is slower if its whole confidence interval lies more than
/// `threshold` (0.1 is 10%) above the base's.
pub fn compare(base: &Report, new: &Report, threshold: f64) -> Result<Comparison, Unlike> {
    check_alike(base, new)?;
    let stack = stack_differences(base, new);
    let mut comparer = Comparer { base, new, threshold, same_stack: stack.is_empty(), changes: Vec::new() };
    comparer.compare_verdicts();
    let news: BTreeMap<_, _> = new.checked_cases().map(|case| (case.key(), case)).collect();
    for case in base.checked_cases() {
        comparer.compare_case(case, news.get(&case.key()).copied());
    }
    let mut changes = comparer.changes;
    changes.sort_by_key(|change| std::cmp::Reverse(change.verdict));
    let verdict = changes.first().map_or(Verdict::Pass, |worst| worst.verdict);
    Ok(Comparison { verdict, stack, changes, cases: base.checked_cases().count() })
}

fn check_alike(base: &Report, new: &Report) -> Result<(), Unlike> {
    if base.seed != new.seed {
        return Err(Unlike(format!("the seed is {} in the base and {} in the new run", base.seed, new.seed)));
    }
    let inputs = |report: &Report, like: &Case| -> BTreeSet<String> {
        report
            .checked_cases()
            .filter(|case| (&case.id, case.stage) == (&like.id, like.stage))
            .map(|case| case.input.clone())
            .collect()
    };
    for case in base.checked_cases() {
        let (before, after) = (inputs(base, case), inputs(new, case));
        if !after.is_empty() && before.is_disjoint(&after) {
            let [before, after] = [before, after].map(|inputs| listed(&Vec::from_iter(inputs)));
            return Err(Unlike(format!("{} ran on {before} in the base and on {after} in the new run", case.id)));
        }
    }
    Ok(())
}

fn stack_differences(base: &Report, new: &Report) -> Vec<[String; 3]> {
    let [before, after] = [base, new].map(|report| {
        let models: BTreeSet<_> = report.ranks.iter().flat_map(|rank| &rank.gpus).map(|gpu| &gpu.name).collect();
        let gpus = (!models.is_empty()).then(|| ("gpu".to_string(), listed(&Vec::from_iter(models))));
        report.stack.clone().into_iter().chain(gpus).collect::<BTreeMap<_, _>>()
    });
    let names: BTreeSet<&String> =
        before.keys().chain(after.keys()).filter(|&name| before.get(name) != after.get(name)).collect();
    let version =
        |stack: &BTreeMap<String, String>, name: &String| stack.get(name).cloned().unwrap_or_else(|| "none".into());
    names.into_iter().map(|name| [name.clone(), version(&before, name), version(&after, name)]).collect()
}

struct Comparer<'a> {
    base: &'a Report,
    new: &'a Report,
    threshold: f64,
    same_stack: bool,
    changes: Vec<Change>,
}

impl Comparer<'_> {
    fn note(&mut self, verdict: Verdict, subject: impl Into<String>, what: impl Into<String>) {
        self.changes.push(Change { verdict, subject: subject.into(), what: what.into() });
    }

    fn compare_verdicts(&mut self) {
        if self.new.verdict != Verdict::Pass {
            self.note(self.new.verdict, "the new run", self.new.verdict_line());
        }
        if self.base.verdict != Verdict::Pass || self.base.checked_cases().next().is_none() {
            self.note(Verdict::Error, "the base", format!("it is no baseline: {}", self.base.verdict_line()));
        }
        let (before, after) = (self.base.ranks.len(), self.new.ranks.len());
        if before != after {
            self.note(
                Verdict::Pass,
                "ranks",
                format!("{before} became {after}, so only the alone stage's times are compared"),
            );
        }
    }

    fn compare_case(&mut self, base: &Case, new: Option<&Case>) {
        let subject = format!("{} ({})", base.title(), base.input);
        let Some(new) = new else { return self.note(Verdict::Error, subject, "missing") };
        if base.digest != new.digest && base.same_bits.min(new.same_bits) >= SameBits::RankCounts {
            let values = base
                .value
                .zip(new.value)
                .map(|(before, after)| format!(" from {before} to {after}"))
                .unwrap_or_default();
            if self.same_stack || base.same_bits == SameBits::Everywhere || new.status == Status::Wrong {
                self.note(Verdict::Wrong, &subject, format!("promised bits changed{values}"));
            } else {
                self.note(Verdict::Pass, &subject, format!("bits changed{values} with the stack, within the bound"));
            }
        }
        if base.stage == Stage::Alone {
            let before = device_seconds(self.base, base);
            for (device, after) in device_seconds(self.new, new) {
                self.compare_times(|| format!("{subject}, {device}"), before.get(&device).copied(), Some(after));
            }
        } else if base.rank_count == new.rank_count {
            let [before, after] = [base, new].map(|case| Estimate::of(&case.seconds.as_ref()?.samples));
            self.compare_times(|| subject, before, after);
        }
    }

    fn compare_times(&mut self, subject: impl FnOnce() -> String, before: Option<Estimate>, after: Option<Estimate>) {
        let Some(Estimate { low, median, high }) = after.zip(before).map(|(after, before)| after.over(before)) else {
            return;
        };
        let (verdict, word) = match 1.0 + self.threshold {
            limit if low > limit => (Verdict::Slow, "slower"),
            limit if high * limit < 1.0 => (Verdict::Pass, "faster"),
            _ => return,
        };
        self.note(verdict, subject(), format!("{word}: {median:.2}× the time ({low:.2} to {high:.2})"));
    }
}

/// The time of an alone case on each GPU or, for the CPU, each host. Ranks that share one give their best.
fn device_seconds(report: &Report, case: &Case) -> BTreeMap<String, Estimate> {
    let mut by_device = BTreeMap::<String, Estimate>::new();
    for (rank, seconds) in
        report.ranks.iter().zip(&case.rank_seconds).filter_map(|(rank, seconds)| Some((rank, (*seconds)?)))
    {
        let device = match rank.gpus.first().filter(|_| case.backend != Backend::Cpu) {
            Some(gpu) => gpu.uuid.clone(),
            None => format!("{} with {} threads", rank.host, rank.threads),
        };
        let best = by_device.entry(device).or_insert(seconds);
        if seconds.median < best.median {
            *best = seconds;
        }
    }
    by_device
}
