//! The status of one case.

use std::collections::BTreeMap;

use rankproof_report::text::describe_ranks;
use rankproof_report::{Case, Rank, Run, Status, Verdict};

use crate::{SlowMargin, fabric, hardware, votes};

/// Sets the case's status and reason, from its checks, its like ranks and its baseline.
pub(crate) fn judge(case: &mut Case, ranks: &[Rank], runs: &[Run], margin: SlowMargin) {
    judge_within_the_run(case, ranks, runs, margin);
    let changes = case.baseline.iter().flat_map(|baseline| &baseline.changes);
    let worst = changes.filter(|change| change.verdict != Verdict::Pass).max_by_key(|change| change.verdict);
    if let Some(change) = worst.filter(|change| Some(change.verdict) > case.status.verdict()) {
        (case.status, case.reason) = (change.verdict.into(), Some(change.what.clone()));
    }
}

fn judge_within_the_run(case: &mut Case, ranks: &[Rank], runs: &[Run], margin: SlowMargin) {
    if !case.gpus.is_empty() {
        return hardware::judge(case, ranks);
    }
    if case.fabric.is_some() {
        return fabric::judge(case, ranks, runs);
    }
    if case.rank_digests.len() > 1 {
        // A merge brings more voters, who may locate what one run could not.
        let outvoted = votes::failures(case, ranks, runs);
        case.failures.retain(|failure| outvoted.is_empty() || !votes::is_outvoted(failure));
        case.failures.extend(outvoted);
    }
    // A rank that was slow beside the ranks of its own run stays so in a merge.
    let ratios = margin.slow_ranks(ranks, case);
    case.slow_ranks.extend(ratios.keys());
    case.slow_ranks.sort_unstable();
    case.slow_ranks.dedup();

    if let Some(first) = case.failures.first() {
        (case.status, case.reason) = (Status::Wrong, Some(format!("{}: {first}", describe_ranks(ranks, &first.ranks))));
    } else if let Some(&first) = case.slow_ranks.first().filter(|_| case.status.verdict() <= Some(Verdict::Slow)) {
        let reason = format!("{}: {}", describe_ranks(ranks, &[first]), slowness(case, first, &ratios));
        (case.status, case.reason) = (Status::Slow, Some(reason));
    }
}

/// How slow `rank` is, given the `ratios` of the slow ranks' times to those of like ranks.
pub(crate) fn slowness(case: &Case, rank: usize, ratios: &BTreeMap<usize, f64>) -> String {
    let was_retested = case.retest_seconds.iter().any(|seconds| matches!(seconds.get(rank), Some(Some(_))));
    let retests = if was_retested { ", on retests too" } else { "" };
    match ratios.get(&rank) {
        Some(ratio) => format!("{ratio:.2}× the median time of like devices{retests}"),
        None => format!("slower than the like devices of its own run{retests}"),
    }
}
