//! A case's entry in the report, from the findings of all ranks.

use rankproof_numerics::Digest;
use rankproof_report::{self as report, Check, Failure, Limit, Number, Report, Seconds, Stage, Status};

use crate::examination::Findings;
use crate::{Case, Work, blame};

pub(crate) fn blank(case: &Case, stage: Stage, rank_count: usize, status: Status) -> report::Case {
    let blank = report::Case::new(case.id.clone(), case.backend, stage, case.input.clone(), status);
    report::Case {
        rank_count,
        same_bits: case.same_bits,
        vendor_id: case.vendor_id.clone().unwrap_or(case.id.clone()),
        ..blank
    }
}

pub(crate) fn examined(
    report: &Report,
    case: &Case,
    stage: Stage,
    findings: &[Findings],
    samples: Vec<f64>,
    ceiling: Option<f64>,
) -> report::Case {
    let (failures, parts) = match stage {
        Stage::Together => (blame::together(findings), findings),
        Stage::Alone => (blame::alone(findings, &report.ranks, case.backend, case.same_bits), &findings[..1]),
    };
    let seconds = Seconds::of(samples);
    let work = parts.iter().fold(Work::default(), |total, part| total + part.work);
    let rate = |amount: u64| (amount > 0 && seconds.median > 0.0).then(|| amount as f64 / seconds.median);
    let limited_rate = rate(if case.limit == Limit::Copy { work.bytes } else { work.flops });
    let mut entry = report::Case {
        value: findings[0].value,
        digest: Some(parts.iter().fold(Digest::default(), |total, part| total + Digest(part.digest)).to_string()),
        checks: findings[0].checks.clone(),
        rank_seconds: findings.iter().map(|rank| rank.seconds).collect(),
        note: findings[0].note.clone(),
        spent_seconds: Some(findings[0].spent),
        bytes: work.bytes,
        flops: work.flops,
        bytes_per_second: rate(work.bytes),
        flops_per_second: rate(work.flops),
        ceiling_share: limited_rate.zip(ceiling).map(|(rate, ceiling)| rate / ceiling),
        seconds: Some(seconds),
        ..blank(case, stage, parts.len(), Status::Pass)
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
    failures.into_iter().for_each(|failure| fail(report, &mut entry, failure));
    entry
}

fn fail(report: &Report, entry: &mut report::Case, failure: Failure) {
    entry.status = Status::Wrong;
    entry.reason.get_or_insert_with(|| format!("{}: {failure}", report.describe_ranks(&failure.ranks)));
    entry.failures.push(failure);
}

/// Requires a right result to have a digest that is known from elsewhere. That accuses no rank.
pub(crate) fn check_digest(report: &Report, entry: &mut report::Case, name: &str, known: Option<&str>) {
    let Some(known) = known.filter(|_| entry.status == Status::Pass) else { return };
    let differs = entry.digest.as_deref() != Some(known);
    entry.checks.push(Check { name: name.into(), error: Number(differs.into()), bound: Number(0.0) });
    if differs {
        fail(report, entry, Failure::of_digest(Vec::new(), name));
    }
}
