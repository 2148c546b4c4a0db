//! Times a case again where it looks slower than on like ranks, or than in a baseline.

use anyhow::Result;
use rankproof_report::{self as report, Rank, Stage, Verdict};

use super::{Runner, Subject};
use crate::Share;
use crate::examination::Repeats;

/// A case in which a rank looks slow is run up to this many more times.
const FURTHER_RETESTS: usize = 2;
const RETEST_REPEATS: usize = 11;
/// A case that looks slower than the baseline is run up to this many more times.
const BASELINE_RETESTS: usize = 3;

impl Runner<'_> {
    /// Rank 0's entry with its retests, and this rank's result.
    pub(super) fn measure(&mut self, subject: &Subject) -> Result<(Option<report::Case>, Vec<f64>)> {
        let (case, margin) = (subject.case, self.settings.slow_margin);
        let any_judged = self.report.ranks.iter().any(|rank| margin.judges(rank, case.backend));
        if subject.stage == Stage::Together || margin.percent_in(case.speed).is_none() || !self.control.any(any_judged)
        {
            return self.examine(subject, self.repeats(case, Share::WHOLE), None);
        }
        let retest = self.retest_repeats(subject);
        // A merge may find a whole host slow. It cannot retest, so every run does.
        let first = self.repeats(case, self.placement.sharers(case.backend));
        let (mut entry, result) = self.examine(subject, first, case.speed.map(|_| retest))?;
        let slow_ranks = |ranks: &[Rank], entry: &Option<report::Case>| {
            entry.as_ref().map(|entry| margin.slow_ranks(ranks, entry)).unwrap_or_default()
        };
        for _ in 0..FURTHER_RETESTS {
            if !self.control.any(!slow_ranks(&self.report.ranks, &entry).is_empty()) {
                return Ok((entry, result));
            }
            self.retest(subject, &mut entry)?;
        }
        let slow = self.control.broadcast(0, Some(slow_ranks(&self.report.ranks, &entry)));
        let is_slow_gpu = slow.contains_key(&self.control.rank()) && case.backend.uses_gpu();
        let telemetry = is_slow_gpu.then(|| self.placement.device().identity().and_then(|gpu| gpu.telemetry()).ok());
        if let (Some(all), Some(entry)) = (self.control.gather(&telemetry.flatten()), &mut entry) {
            entry.telemetry =
                all.into_iter().enumerate().filter_map(|(rank, readings)| Some((rank, readings?))).collect();
        }
        Ok((entry, result))
    }

    /// Adds to rank 0's `entry` what has changed. A case that looks slower is retested first.
    pub(super) fn hold_against_baseline(&mut self, subject: &Subject, entry: &mut Option<report::Case>) -> Result<()> {
        for retests in 0..=BASELINE_RETESTS {
            if let (Some(baseline), Some(entry)) = (&self.settings.baseline, entry.as_mut()) {
                entry.baseline = baseline.compare_case(&self.report, entry);
            }
            let mut changes = entry.iter().flat_map(|entry| &entry.baseline).flat_map(|baseline| &baseline.changes);
            if retests == BASELINE_RETESTS || !self.control.any(changes.any(|change| change.verdict == Verdict::Slow)) {
                break;
            }
            self.retest(subject, entry)?;
        }
        Ok(())
    }

    /// Sets the case up again, and adds its times and any failure to rank 0's `entry`.
    fn retest(&mut self, subject: &Subject, entry: &mut Option<report::Case>) -> Result<()> {
        if let (Some(again), Some(entry)) = (self.examine(subject, self.retest_repeats(subject), None)?.0, entry) {
            entry.retest_seconds.push(again.rank_seconds);
            if entry.failures.is_empty() {
                entry.failures = again.failures;
            }
        }
        Ok(())
    }

    /// With its host to itself, a rank is not slowed by its neighbours' use of links and cores.
    fn retest_repeats(&self, subject: &Subject) -> Repeats {
        let share = if subject.stage == Stage::Alone { self.placement.on_node } else { Share::WHOLE };
        Repeats { count: RETEST_REPEATS, time_limit: None, share }
    }
}
