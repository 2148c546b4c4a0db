//! Several runs as one report. One dead GPU ends a whole job, so a fleet is tested node by node first.

use std::collections::{BTreeMap, BTreeSet};

use crate::peers::{SlowMargin, dissenters};
use crate::{Case, Failure, HostStatus, Report, SameBits, Stage, Status, Verdict};

const DISAGREEMENT: &str = "agreement of like devices across runs";

/// One run's case, with where that run's ranks start in the merged report.
struct Part<'a> {
    run: &'a Report,
    first_rank: usize,
    case: &'a Case,
}

/// The `runs`, of which there is at least one, with their ranks numbered one run after the other.
///
/// Equal cases become one, which is as bad and as slow as the worst of them. In the alone stage, like
/// devices must agree across runs in bits and, within `margin`, in time.
pub fn merge(runs: &[Report], margin: SlowMargin) -> Report {
    let [first, _, ..] = runs else { return runs[0].clone() };
    let mut merged = Report::unfinished(distinct(runs.iter().map(|run| &run.label)), first.seed, first.command.clone());
    (merged.started, merged.ceilings) = (first.started, first.ceilings.clone());
    let (mut places, mut alike) = (BTreeMap::new(), Vec::<Vec<Part>>::new());
    for run in runs {
        let first_rank = merged.ranks.len();
        add_run(&mut merged, run);
        for case in &run.cases {
            let place = *places.entry((case.key(), case.rank_count)).or_insert(alike.len());
            alike.resize_with(alike.len().max(place + 1), Vec::new);
            alike[place].push(Part { run, first_rank, case });
        }
    }
    drop_tested_gpus(&mut merged);
    for name in runs.iter().flat_map(|run| run.stack.keys()).collect::<BTreeSet<_>>() {
        merged.stack.insert(name.clone(), distinct(runs.iter().filter_map(|run| run.stack.get(name))));
    }
    for parts in &alike {
        let mut case = merge_cases(parts, merged.ranks.len());
        if case.stage == Stage::Alone && case.status == Status::Pass {
            compare_bits(&mut merged, &mut case, parts);
            compare_times(&mut merged, &mut case, margin);
        }
        merged.cases.push(case);
    }
    let errors: Vec<&String> = runs.iter().filter_map(|run| run.error.as_ref()).collect();
    merged.error = errors
        .first()
        .map(|error| format!("{} of {} runs did not finish; the first: {error}", errors.len(), runs.len()));
    let verdicts =
        runs.iter().map(|run| run.verdict).chain(merged.cases.iter().filter_map(|case| case.status.verdict()));
    merged.verdict = verdicts.max().unwrap_or(Verdict::Error);
    merged
}

fn distinct<'a>(texts: impl Iterator<Item = &'a String>) -> String {
    let texts: BTreeSet<&str> = texts.map(String::as_str).filter(|text| !text.is_empty()).collect();
    crate::text::listed(&Vec::from_iter(texts))
}

fn shifted(ranks: &[usize], by: usize) -> Vec<usize> {
    ranks.iter().map(|rank| rank + by).collect()
}

fn add_run(merged: &mut Report, run: &Report) {
    let first_rank = merged.ranks.len();
    merged.ranks.extend(run.ranks.iter().map(|rank| crate::Rank { rank: first_rank + rank.rank, ..rank.clone() }));
    let suspects = run
        .suspects
        .iter()
        .map(|suspect| crate::Suspect { ranks: shifted(&suspect.ranks, first_rank), ..suspect.clone() });
    merged.suspects.extend(suspects);
    for (host, &status) in &run.hosts {
        let known = merged.hosts.entry(host.clone()).or_insert(status);
        *known = status.max(*known);
    }
    for (host, gpus) in &run.untested_gpus {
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

fn merge_cases(parts: &[Part], rank_count: usize) -> Case {
    let badness = |part: &&Part| (part.case.status.verdict(), part.case.median_seconds().map(f64::to_bits));
    let worst = parts.iter().max_by_key(badness).expect("there is a part");
    let mut case = Case {
        rank_seconds: vec![None; rank_count],
        failures: Vec::new(),
        slow_ranks: Vec::new(),
        ..worst.case.clone()
    };
    for Part { first_rank, case: own, .. } in parts {
        case.rank_seconds[*first_rank..].iter_mut().zip(&own.rank_seconds).for_each(|(slot, &seconds)| *slot = seconds);
        case.failures.extend(
            own.failures
                .iter()
                .map(|failure| Failure { ranks: shifted(&failure.ranks, *first_rank), ..failure.clone() }),
        );
        case.slow_ranks.extend(shifted(&own.slow_ranks, *first_rank));
    }
    case
}

/// Each run has found that its like devices agree, so its digest is that of its first rank's model.
fn compare_bits(merged: &mut Report, case: &mut Case, parts: &[Part]) {
    let mut votes = BTreeMap::<_, Vec<_>>::new();
    for Part { run, first_rank, case: own } in parts.iter().filter(|part| part.case.same_bits >= SameBits::RankCounts) {
        let Some(first) = run.ranks.first().filter(|_| own.digest.is_some()) else { continue };
        let promised_for =
            (own.same_bits == SameBits::RankCounts).then(|| (first.processor(own.backend).0, &run.stack));
        let like_first = run.ranks.iter().filter(|rank| rank.processor(own.backend) == first.processor(own.backend));
        votes
            .entry((run.seed, promised_for))
            .or_default()
            .extend(like_first.map(|rank| (first_rank + rank.rank, &own.digest)));
    }
    for votes in votes.values() {
        for ranks in dissenters(votes) {
            let failure = Failure::of_digest(ranks, DISAGREEMENT);
            convict(merged, case, Status::Wrong, failure.ranks.first().copied(), failure.to_string());
            case.failures.push(failure);
        }
    }
}

fn compare_times(merged: &mut Report, case: &mut Case, margin: SlowMargin) {
    for (rank, ratio) in margin.slow_ranks(&merged.ranks, case) {
        convict(
            merged,
            case,
            Status::Slow,
            Some(rank),
            format!("{ratio:.2}× the median time of like devices across runs"),
        );
        case.slow_ranks.push(rank);
    }
}

fn convict(merged: &mut Report, case: &mut Case, status: Status, rank: Option<usize>, cause: String) {
    if status.verdict() > case.status.verdict() {
        (case.status, case.reason) = (status, Some(format!("{}: {cause}", merged.describe_ranks(rank.as_slice()))));
    }
    if let Some((rank, place)) = rank.and_then(|rank| Some((rank, merged.ranks.get(rank)?))) {
        merged.hosts.insert(place.host.clone(), HostStatus::Failed);
        merged.accuse(vec![rank], format!("{}: {cause}", case.title()));
    }
}
