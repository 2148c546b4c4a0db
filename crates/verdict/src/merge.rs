//! Stored reports as one. One dead GPU ends a whole job, so a fleet is tested node by node first.

use std::collections::{BTreeMap, BTreeSet};

use rankproof_report::comparison::{CaseChange, CaseComparison};
use rankproof_report::hardware::GpuTest;
use rankproof_report::text::listed;
use rankproof_report::{Case, Ending, Failure, Rank, RankSeconds, Report, Run};

use crate::{Expectations, gaps, history, judge, release_0_1};

/// The observations of all `reports`, judged as one. There must be at least one.
///
/// Ranks are numbered one report after the other. Equal cases become one, which is as bad and as slow as
/// the worst of them. Stale reports, and those that a later day has repeated, only add to the `history`.
pub fn merge(mut reports: Vec<Report>, expected: &Expectations) -> Report {
    let only_old = matches!(&reports[..], [only] if release_0_1::wrote(only)).then(|| reports[0].clone());
    reports.iter_mut().filter(|report| release_0_1::wrote(report)).for_each(release_0_1::upgrade);
    let (seed, command, started) = (reports[0].seed, reports[0].command.clone(), reports[0].started);
    let history = history::of(&reports);
    history::drop_superseded(&mut reports, expected.now);
    let (fresh, gaps) = gaps::sort_out(reports, expected);
    let mut merged = match <[Report; 1]>::try_from(fresh) {
        Ok([only]) => only,
        Err(several) => {
            let label = distinct(several.iter().map(|report| &report.label));
            combine(Report::unfinished(label, seed, command, started), &several)
        }
    };
    (merged.gaps, merged.slow_margin) = (gaps, expected.slow_margin.or(merged.slow_margin));
    merged.history = history;
    judge(&mut merged);
    match only_old {
        // Its own words stand, as long as they give the same verdict.
        Some(old) if old.verdict == merged.verdict && merged.gaps.is_empty() => {
            merged.reasons.retain(|host, _| old.hosts.get(host) == merged.hosts.get(host));
            Report { reasons: merged.reasons, ..old }
        }
        _ => merged,
    }
}

/// One report's case, with the numbers that this report's ranks get.
struct Part<'a> {
    ranks: std::ops::Range<usize>,
    case: &'a Case,
}

fn combine(blank: Report, reports: &[Report]) -> Report {
    let mut merged = Report { endings: Vec::new(), ..blank };
    if let Some(oldest) = reports.iter().min_by_key(|report| gaps::last_update(report)) {
        (merged.started, merged.elapsed_seconds) = (oldest.started, oldest.elapsed_seconds);
        merged.ceilings = reports[0].ceilings.clone();
        merged.slow_margin =
            oldest.slow_margin.filter(|_| reports.iter().all(|other| other.slow_margin == oldest.slow_margin));
    }
    let (mut places, mut alike) = (BTreeMap::new(), Vec::<Vec<Part>>::new());
    for report in reports {
        let first_rank = merged.ranks.len();
        append_ranks(&mut merged, report);
        for case in &report.cases {
            let place = *places.entry((case.key(), case.rank_count)).or_insert(alike.len());
            alike.resize_with(alike.len().max(place + 1), Vec::new);
            alike[place].push(Part { ranks: first_rank..merged.ranks.len(), case });
        }
    }
    drop_tested_gpus(&mut merged);
    for file in reports.iter().flat_map(|report| &report.input_files) {
        if merged.input_files.iter().all(|known| known.digest != file.digest) {
            merged.input_files.push(file.clone());
        }
    }
    for name in reports.iter().flat_map(|report| report.stack.keys()).collect::<BTreeSet<_>>() {
        merged.stack.insert(name.clone(), distinct(reports.iter().filter_map(|report| report.stack.get(name))));
    }
    merged.cases = alike.iter().map(|parts| combine_cases(parts, merged.ranks.len())).collect();
    merged
}

fn distinct<'a>(texts: impl Iterator<Item = &'a String>) -> String {
    let texts: BTreeSet<&str> = texts.map(String::as_str).filter(|text| !text.is_empty()).collect();
    listed(&Vec::from_iter(texts))
}

fn append_ranks(merged: &mut Report, report: &Report) {
    let (first_rank, first_run) = (merged.ranks.len(), merged.runs.len());
    merged
        .ranks
        .extend(report.ranks.iter().zip(first_rank..).map(|(rank, number)| Rank { rank: number, ..rank.clone() }));
    let runs = report.all_runs().into_iter();
    merged.runs.extend(runs.map(|run| Run { ranks: first_rank + run.ranks.start..first_rank + run.ranks.end, ..run }));
    merged.endings.extend(report.endings.iter().map(|ending| Ending {
        rank: ending.rank.filter(|&rank| rank < report.ranks.len()).map(|rank| first_rank + rank),
        run: first_run + ending.run,
        ..ending.clone()
    }));
    for (host, gpus) in &report.untested_gpus {
        merged.untested_gpus.entry(host.clone()).or_default().extend(gpus.iter().cloned());
    }
}

/// A GPU that one run left out may have been tested by another.
fn drop_tested_gpus(merged: &mut Report) {
    let tested: BTreeSet<_> = merged.ranks.iter().flat_map(|rank| &rank.gpus).map(|gpu| &gpu.uuid).collect();
    merged.untested_gpus.retain(|_, gpus| {
        let mut seen = BTreeSet::new();
        gpus.retain(|gpu| !tested.contains(&gpu.uuid) && seen.insert(gpu.uuid.clone()));
        !gpus.is_empty()
    });
}

fn combine_cases(parts: &[Part], rank_count: usize) -> Case {
    let badness = |part: &&Part| (part.case.status.verdict(), part.case.median_seconds().map(f64::to_bits));
    let worst = parts.iter().max_by_key(badness).expect("there is a part").case;
    let retests = parts.iter().map(|part| part.case.retest_seconds.len()).max().unwrap_or(0);
    let mut case = Case {
        rank_seconds: vec![None; rank_count],
        retest_seconds: vec![vec![None; rank_count]; retests],
        rank_digests: BTreeMap::new(),
        failures: Vec::new(),
        gpus: Vec::new(),
        fabric: None,
        baseline: None,
        slow_ranks: Vec::new(),
        telemetry: Vec::new(),
        // A note on a shared case may name ranks by the numbers of its own run.
        note: worst.note.clone().filter(|_| worst.rank_count == 1),
        ..worst.clone()
    };
    for Part { ranks, case: own } in parts {
        let renumbered = |own: &[usize]| own.iter().filter_map(|&rank| ranks.clone().nth(rank)).collect::<Vec<_>>();
        let place = |all: &mut RankSeconds, own: &RankSeconds| {
            all[ranks.clone()].iter_mut().zip(own).for_each(|(slot, &seconds)| *slot = seconds);
        };
        place(&mut case.rank_seconds, &own.rank_seconds);
        case.retest_seconds.iter_mut().zip(&own.retest_seconds).for_each(|(all, own)| place(all, own));
        for (digest, voters) in &own.rank_digests {
            case.rank_digests.entry(digest.clone()).or_default().extend(renumbered(voters));
        }
        case.failures.extend(own.failures.iter().map(|failure| {
            let is_anywhere = failure.ranks.is_empty() && failure.among.is_empty();
            let among = if is_anywhere { ranks.clone().collect() } else { renumbered(&failure.among) };
            Failure { ranks: renumbered(&failure.ranks), among, ..failure.clone() }
        }));
        let on_gpu = |test: &GpuTest| Some(GpuTest { rank: ranks.clone().nth(test.rank)?, ..test.clone() });
        case.gpus.extend(own.gpus.iter().filter_map(on_gpu));
        match (&mut case.fabric, own.fabric.clone().map(|fabric| fabric.renumbered(ranks.start))) {
            (Some(all), Some(more)) => all.append(more),
            (all @ None, first) => *all = first,
            (_, None) => {}
        }
        if let Some(CaseComparison { changes, unjudged }) = &own.baseline {
            let all = case.baseline.get_or_insert(CaseComparison { changes: Vec::new(), unjudged: None });
            all.changes
                .extend(changes.iter().map(|change| CaseChange { ranks: renumbered(&change.ranks), ..change.clone() }));
            all.unjudged = all.unjudged.or(*unjudged);
        }
        case.slow_ranks.extend(renumbered(&own.slow_ranks));
        case.telemetry.extend(own.telemetry.iter().map(|(rank, readings)| (ranks.start + rank, readings.clone())));
    }
    case
}
