//! A case's entry in the report, from the findings of all ranks.

use std::time::Duration;

use rankproof_numerics::Digest;
use rankproof_report::fabric::Fabric;
use rankproof_report::hardware::{GpuTest, Observed};
use rankproof_report::text::counted;
use rankproof_report::{self as report, Check, Failure, Limit, Number, Rank, Seconds, Stage, Status};

use crate::examination::Findings;
use crate::{Case, SameBits, Unsupported, Work};

/// What all ranks saw of one case.
pub(crate) struct Job<'a> {
    pub findings: &'a [Findings],
    /// The sets of ranks that each computed all of it. The first is the largest.
    pub groups: &'a [Vec<usize>],
    pub ranks: &'a [Rank],
}

fn blank(case: &Case, stage: Stage, rank_count: usize, status: Status) -> report::Case {
    report::Case {
        rank_count,
        same_bits: case.same_bits,
        speed: case.speed,
        vendor_id: case.vendor_id.clone().unwrap_or(case.id.clone()),
        ..report::Case::new(case.name(stage), status)
    }
}

pub(crate) fn unsupported(case: &Case, stage: Stage, rank_count: usize, Unsupported(why): Unsupported) -> report::Case {
    report::Case { reason: Some(why), ..blank(case, stage, rank_count, Status::Unsupported) }
}

/// For a test between ranks. Its time is that of the whole test.
pub(crate) fn of_fabric(case: &Case, rank_count: usize, fabric: Option<Fabric>, time: Duration) -> report::Case {
    report::Case {
        same_bits: SameBits::Never,
        seconds: Some(Seconds::of(vec![time.as_secs_f64()])),
        fabric,
        ..blank(case, Stage::Together, rank_count, Status::Pass)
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
    job @ &Job { findings, groups, .. }: &Job,
    samples: Vec<f64>,
    ceiling: Option<f64>,
) -> report::Case {
    let failures: Vec<Failure> = groups.iter().flat_map(|group| job.earliest_failures(group)).collect();
    let parts: Vec<&Findings> = groups[0].iter().map(|&rank| &findings[rank]).collect();
    // The ceiling is that of all ranks, and the work that of one group.
    let ceiling = ceiling.map(|ceiling| ceiling * parts.len() as f64 / findings.len() as f64);
    let seconds = Seconds::of(samples);
    let work = parts.iter().fold(Work::default(), |total, part| total + part.work);
    let rate = |amount: u64| (amount > 0 && seconds.median > 0.0).then(|| amount as f64 / seconds.median);
    let limited_rate = rate(if case.limit == Some(Limit::Copy) { work.bytes } else { work.flops });
    let mut entry = report::Case {
        value: parts[0].value,
        digest: Some(job.digest(&groups[0])),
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
    let is_compared = match stage {
        Stage::Alone => case.same_bits > SameBits::Never,
        // Groups differ in size.
        Stage::Together => groups.len() > 1 && case.same_bits >= SameBits::RankCounts,
    };
    for group in groups.iter().filter(|group| is_compared && job.may_vote(group, case)) {
        entry.rank_digests.entry(job.digest(group)).or_default().extend(group);
    }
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
    entry
}

impl Job<'_> {
    fn digest(&self, group: &[usize]) -> String {
        group.iter().fold(Digest::default(), |total, &rank| total + Digest(self.findings[rank].digest)).to_string()
    }

    /// Bits are not promised for a group of different models or library versions.
    fn may_vote(&self, group: &[usize], case: &Case) -> bool {
        let kind = |rank: usize| (self.ranks[rank].processor(case.backend), &self.ranks[rank].stack);
        let is_alike = |rank| case.same_bits == SameBits::Everywhere || kind(rank) == kind(group[0]);
        group.iter().all(|&rank| self.findings[rank].failure.is_none() && is_alike(rank))
    }

    /// The failures at the earliest step that is wrong on any rank of `group`, with the job's numbers for the
    /// ranks. Later ones may only follow from them.
    fn earliest_failures(&self, group: &[usize]) -> Vec<Failure> {
        let failures = || group.iter().filter_map(|&rank| self.findings[rank].failure.as_ref());
        let earliest = failures().map(|(moment, _)| moment).min();
        let in_job = |(_, failure): &(_, Failure)| match (&failure.ranks[..], group) {
            (_, [_]) => Failure { ranks: group.into(), ..failure.clone() },
            ([], _) if self.groups.len() > 1 => Failure { among: group.into(), ..failure.clone() },
            (places, _) => Failure { ranks: places.iter().map(|&place| group[place]).collect(), ..failure.clone() },
        };
        let mut origins: Vec<Failure> = failures().filter(|(moment, _)| Some(moment) == earliest).map(in_job).collect();
        origins.dedup_by(|later, earlier| later.ranks == earlier.ranks);
        origins
    }
}

fn note(findings: &[Findings], failures: &[Failure]) -> Option<String> {
    let is_all_nan = failures.is_empty() && findings.iter().all(|rank| !rank.has_numbers);
    let warning = is_all_nan.then_some("the result is all NaN, as the reference's is, which proves little");
    let idle = findings.iter().filter(|rank| rank.work == Work::default()).count();
    let idle = (1..findings.len()).contains(&idle).then(|| format!("{} had no work", counted(idle, "rank")));
    let notes: Vec<&str> = warning.into_iter().chain(idle.as_deref()).chain(findings[0].note.as_deref()).collect();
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
