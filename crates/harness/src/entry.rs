//! A case's entry in the report, from the findings of all ranks.

use std::time::Duration;

use rankproof_numerics::Digest;
use rankproof_report::hardware::{GpuTest, Observed};
use rankproof_report::{self as report, Check, Failure, Limit, Number, Seconds, Stage, Status};

use crate::examination::Findings;
use crate::{Case, SameBits, Work};

pub(crate) fn blank(case: &Case, stage: Stage, rank_count: usize, status: Status) -> report::Case {
    report::Case {
        rank_count,
        same_bits: case.same_bits,
        speed: case.speed,
        vendor_id: case.vendor_id.clone().unwrap_or(case.id.clone()),
        ..report::Case::new(case.name(stage), status)
    }
}

/// For a test of single GPUs. Its time is that of the whole test, and its rate that of the slowest sweeps.
pub(crate) fn of_gpus(case: &Case, gpus: Vec<GpuTest>, time: Duration) -> report::Case {
    let sweep_rate = |test: &GpuTest| match &test.observed {
        Observed::Memory(memory) => Some(memory.bytes_per_second),
        _ => None,
    };
    report::Case {
        same_bits: SameBits::Never,
        seconds: Some(Seconds::of(vec![time.as_secs_f64()])),
        bytes_per_second: gpus.iter().filter_map(sweep_rate).reduce(f64::min),
        gpus,
        ..blank(case, Stage::Alone, 1, Status::Pass)
    }
}

/// Its status is still `pass`: that is for the verdict to change.
pub(crate) fn examined(
    case: &Case,
    stage: Stage,
    findings: &[Findings],
    samples: Vec<f64>,
    ceiling: Option<f64>,
) -> report::Case {
    let (failures, parts) = match stage {
        Stage::Together => (earliest_failures(findings), findings),
        Stage::Alone => (own_failures(findings), &findings[..1]),
    };
    let seconds = Seconds::of(samples);
    let work = parts.iter().fold(Work::default(), |total, part| total + part.work);
    let rate = |amount: u64| (amount > 0 && seconds.median > 0.0).then(|| amount as f64 / seconds.median);
    let limited_rate = rate(if case.limit == Some(Limit::Copy) { work.bytes } else { work.flops });
    let mut entry = report::Case {
        value: findings[0].value,
        digest: Some(parts.iter().fold(Digest::default(), |total, part| total + Digest(part.digest)).to_string()),
        checks: findings[0].checks.clone(),
        rank_seconds: findings.iter().map(|rank| rank.seconds).collect(),
        retest_seconds: findings[0]
            .retest
            .map(|_| findings.iter().map(|rank| rank.retest).collect())
            .into_iter()
            .collect(),
        note: note(findings, &failures),
        failures,
        spent_seconds: Some(findings[0].spent),
        bytes: work.bytes,
        flops: work.flops,
        bytes_per_second: rate(work.bytes),
        flops_per_second: rate(work.flops),
        ceiling_share: limited_rate.zip(ceiling).map(|(rate, ceiling)| rate / ceiling),
        seconds: Some(seconds),
        ..blank(case, stage, parts.len(), Status::Pass)
    };
    for (number, rank) in findings.iter().enumerate() {
        if stage == Stage::Alone && case.same_bits > SameBits::Never && rank.failure.is_none() {
            entry.rank_digests.entry(Digest(rank.digest).to_string()).or_default().push(number);
        }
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
    entry
}

/// The failures at the earliest step that is wrong on any rank. Later ones may only follow from them.
fn earliest_failures(findings: &[Findings]) -> Vec<Failure> {
    let failures = || findings.iter().filter_map(|findings| findings.failure.as_ref());
    let earliest = failures().map(|(moment, _)| moment).min();
    let mut origins: Vec<Failure> =
        failures().filter(|(moment, _)| Some(moment) == earliest).map(|(_, failure)| failure.clone()).collect();
    origins.dedup_by(|later, earlier| later.ranks == earlier.ranks);
    origins
}

/// Each rank computed alone, as rank 0 of a group of its own.
fn own_failures(findings: &[Findings]) -> Vec<Failure> {
    let of_rank = |(rank, findings): (usize, &Findings)| {
        findings.failure.as_ref().map(|(_, failure)| Failure { ranks: vec![rank], ..failure.clone() })
    };
    findings.iter().enumerate().filter_map(of_rank).collect()
}

fn note(findings: &[Findings], failures: &[Failure]) -> Option<String> {
    let is_all_nan = failures.is_empty() && findings.iter().all(|rank| !rank.has_numbers);
    let warning = is_all_nan.then_some("the result is all NaN, as the reference's is, which proves little");
    let notes: Vec<&str> = warning.into_iter().chain(findings[0].note.as_deref()).collect();
    (!notes.is_empty()).then(|| notes.join("; "))
}

/// Requires a result on which all ranks agree to have a digest that is known from elsewhere. That
/// accuses no rank.
pub(crate) fn check_digest(entry: &mut report::Case, name: &str, known: Option<&String>) {
    if entry.digest.is_some() && known.is_some() && entry.failures.is_empty() && entry.rank_digests.len() <= 1 {
        let differs = entry.digest.as_ref() != known;
        entry.checks.push(Check { name: name.into(), error: Number(differs.into()), bound: Number(0.0) });
        entry.failures.extend(differs.then(|| Failure::of_digest(Vec::new(), name)));
    }
}
