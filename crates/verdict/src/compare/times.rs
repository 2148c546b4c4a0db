//! Which times of a case can be compared, and with which.

use std::collections::BTreeMap;

use rankproof_report::comparison::{CaseChange, CaseComparison, Unjudged};
use rankproof_report::{Backend, Case, Estimate, Limit, Rank, RankSeconds, Report, Speed, Stage, Verdict};

use crate::gate::{Gate, Outcome, Runs};
use crate::speed::SHORTEST_JUDGED_SECONDS;

/// The least noise that a run is taken to have. Idle H100s have shown under 0.01, and shared CPUs up to 0.2.
const NOISE_OF_ONE_GPU: f64 = 0.015;
const NOISE_AMONG_GPUS_OF_A_MODEL: f64 = 0.04;
const NOISE_OF_A_CPU: f64 = 0.15;
/// Below this, a CPU's time depends on whether its other threads were awake.
const SHORTEST_ON_A_CPU: f64 = 1e-3;
/// A GPU that is further than this from both of its ceilings is mostly waiting for launches or for the host's data.
const LEAST_SHARE_OF_A_CEILING: f64 = 0.1;
/// Applications make many more calls to the libraries than our kernels need launches.
const LEAST_SHARE_IN_LIBRARIES: f64 = 0.2;

/// A case with the report that it is from.
pub(super) type Measured<'a> = (&'a Report, &'a Case);

/// The processors that one time was measured on: each one's model and count, and its UUID or host.
type Hardware<'a> = (Vec<(&'a str, usize)>, Vec<&'a str>);

/// The time of a case on some hardware, in one run.
struct Time {
    ranks: Vec<usize>,
    seconds: f64,
    is_shared: bool,
}

/// How many of the times in `report` may be judged.
pub(super) fn count(report: &Report) -> usize {
    let judged = report.checked_cases().filter(|case| why_unjudged(&[(report, case)]).is_none());
    judged.map(|case| times((report, case)).len()).sum()
}

/// Holds the time on each GPU or host against that on the same one, or else on its model.
pub(super) fn compare(gate: Gate, base: &[Measured], new: &[Measured]) -> CaseComparison {
    let unjudged = why_unjudged(base).or(has_one_sample(new).then_some(Unjudged::OneSample));
    let mut comparison = CaseComparison { changes: Vec::new(), unjudged };
    if unjudged.is_some() {
        return comparison;
    }
    let (case, before) = (new[0].1, by_hardware(base));
    let mut of_models = BTreeMap::<_, Vec<&Time>>::new();
    before.iter().for_each(|((model, _), times)| of_models.entry(model).or_default().extend(times));
    let of_models: BTreeMap<_, _> = of_models.into_iter().map(|(model, times)| (model, runs(times))).collect();
    let (noises, shortest) = match case.backend.uses_gpu() {
        true => ([NOISE_OF_ONE_GPU, NOISE_AMONG_GPUS_OF_A_MODEL], SHORTEST_JUDGED_SECONDS),
        false => ([NOISE_OF_A_CPU; 2], SHORTEST_ON_A_CPU),
    };

    for (hardware, times) in by_hardware(new) {
        let judge = || {
            let (earlier, noise, against) = match before.get(&hardware) {
                Some(times) => (runs(times), noises[0], ""),
                None => (*of_models.get(&hardware.0).ok_or(Unjudged::OtherHardware)?, noises[1], " of its model"),
            };
            let (earlier, later) = earlier.zip(runs(&times)).ok_or(Unjudged::SharedGpu)?;
            if earlier.median().max(later.median()) < shortest {
                return Err(Unjudged::TooShort);
            }
            let (verdict, word) =
                match gate.outcome(gate.ratio(earlier.at_least(shortest), later.at_least(shortest), noise)) {
                    Outcome::Slower => (Verdict::Slow, "slower"),
                    Outcome::Faster => (Verdict::Pass, "faster"),
                    Outcome::Unsure => return Err(Unjudged::WithinNoise),
                    Outcome::Unchanged => return Ok(None),
                };
            let Estimate { low, median, high } = gate.ratio(earlier, later, noise);
            let place = if case.stage == Stage::Alone { format!(" on {}", hardware.1[0]) } else { String::new() };
            let what = format!("{word}{place}: {median:.2}× the baseline's time{against} ({low:.2} to {high:.2})");
            Ok(Some(CaseChange { verdict, ranks: times[0].ranks.clone(), what }))
        };
        match judge() {
            Ok(change) => comparison.changes.extend(change),
            Err(why) => comparison.unjudged = Some(why),
        }
    }
    comparison
}

/// What keeps these runs of a case from serving as a base for its time.
fn why_unjudged(base: &[Measured]) -> Option<Unjudged> {
    if base.iter().all(|(_, case)| case.rank_seconds.is_empty()) {
        Some(Unjudged::NotTimed)
    } else if has_one_sample(base) {
        Some(Unjudged::OneSample)
    } else {
        base.iter().all(|&measured| measures_the_host(measured)).then_some(Unjudged::MeasuresHost)
    }
}

fn has_one_sample(runs: &[Measured]) -> bool {
    matches!(runs, [(_, case)] if case.seconds.as_ref().is_none_or(|seconds| seconds.samples.len() < 2))
}

fn measures_the_host((report, case): Measured) -> bool {
    let ranks_of_ceiling = report.runs.first().map_or(report.ranks.len(), |run| run.ranks.len());
    let least_share = if case.backend == Backend::Vendor { LEAST_SHARE_IN_LIBRARIES } else { LEAST_SHARE_OF_A_CEILING };
    let is_near_a_ceiling = report.ceilings.iter().filter(|ceiling| ceiling.gpu).any(|ceiling| {
        let rate = if ceiling.limit == Limit::Copy { case.bytes_per_second } else { case.flops_per_second };
        let own_ceiling = ceiling.per_second * case.rank_count as f64 / ranks_of_ceiling as f64;
        rate.is_some_and(|rate| rate >= least_share * own_ceiling)
    });
    case.backend.uses_gpu() && case.speed != Some(Speed::Device) && !is_near_a_ceiling
}

fn runs<'a>(times: impl IntoIterator<Item = &'a Time>) -> Option<Runs> {
    Runs::of(times.into_iter().filter(|time| !time.is_shared).map(|time| time.seconds))
}

/// Ranks of one report that share their hardware give their best time.
fn by_hardware<'a>(runs: &[Measured<'a>]) -> BTreeMap<Hardware<'a>, Vec<Time>> {
    let mut all = BTreeMap::<_, Vec<Time>>::new();
    for &(report, case) in runs {
        let mut times = times((report, case));
        times.sort_by(|left, right| right.seconds.total_cmp(&left.seconds));
        let name =
            |rank: &'a Rank| rank.gpus.first().filter(|_| case.backend.uses_gpu()).map_or(&*rank.host, |gpu| &gpu.uuid);
        let with_hardware = |time: Time| {
            let ranks = time.ranks.iter().map(|&rank| &report.ranks[rank]);
            (ranks.map(|rank| (rank.processor(case.backend), name(rank))).unzip(), time)
        };
        for (hardware, time) in times.into_iter().map(with_hardware).collect::<BTreeMap<Hardware, _>>() {
            all.entry(hardware).or_default().push(time);
        }
    }
    all
}

/// One for each rank that computed the case alone, or for each job that did together.
///
/// The host's jitter only ever adds to a time. So this is the low end of the repeats, in the best of the
/// measurement and its retests.
fn times((report, case): Measured) -> Vec<Time> {
    let sets: Vec<Vec<usize>> = match case.stage {
        Stage::Alone => (0..report.ranks.len()).map(|rank| vec![rank]).collect(),
        Stage::Together => report
            .all_runs()
            .into_iter()
            .map(|run| run.ranks.filter(|&rank| rank < report.ranks.len()).collect())
            .collect(),
    };
    // Only the samples know which rank was the slowest in each repeat, and a merge keeps those of one job.
    let of_job = case.seconds.as_ref().filter(|_| case.stage == Stage::Together && sets.len() == 1);
    let of_job = of_job.and_then(|seconds| Some(Estimate::of(&seconds.samples)?.low));
    let time = |ranks: Vec<usize>| {
        let slowest =
            |seconds: &RankSeconds| ranks.iter().filter_map(|&rank| Some((*seconds.get(rank)?)?.low)).reduce(f64::max);
        let first = of_job.or_else(|| slowest(&case.rank_seconds))?;
        let seconds = case.retest_seconds.iter().filter_map(slowest).fold(first, f64::min);
        let is_shared = case.backend.uses_gpu() && ranks.iter().any(|&rank| !report.ranks[rank].has_gpus_to_itself());
        Some(Time { ranks, seconds, is_shared })
    };
    sets.into_iter().filter_map(time).collect()
}
