//! What the tests of single GPUs have found.

mod note;

use std::collections::BTreeMap;

use rankproof_report::hardware::{Coverage, GpuTest, Observed, Part, Path, Speed};
use rankproof_report::text::describe_ranks;
use rankproof_report::{Case, Rank, Report, Run, Status, Verdict};

use crate::health;
use crate::nominal::{self, Judgement};

/// One thing that is wrong with one GPU.
#[derive(Clone, Debug, PartialEq)]
pub struct GpuFault<'a> {
    /// The test that showed it.
    pub test: &'a GpuTest,
    /// Wrong, unhealthy or slow.
    pub verdict: Verdict,
    /// Where it is.
    pub part: Part,
    /// A few words for a drain list.
    pub summary: String,
    /// The values that were seen, where the summary lacks them.
    pub detail: Option<&'a str>,
}

impl GpuFault<'_> {
    /// The summary with its detail.
    pub fn description(&self) -> String {
        self.detail.map_or_else(|| self.summary.clone(), |detail| format!("{} ({detail})", self.summary))
    }
}

/// Sets the status, the reason and the note of a case that tests single GPUs.
pub(crate) fn judge(case: &mut Case, ranks: &[Rank]) {
    let conclusion = |worst: &GpuFault| {
        (worst.verdict.into(), Some(format!("{}: {}", describe_ranks(ranks, &[worst.test.rank]), worst.description())))
    };
    (case.status, case.reason) = gpu_faults(case).first().map_or((Status::Pass, None), conclusion);
    case.note = note::of(case);
}

/// The faults that a case has shown, the worst first.
pub fn gpu_faults(case: &Case) -> Vec<GpuFault<'_>> {
    let mut faults = Vec::new();
    for test in &case.gpus {
        let fault = |verdict, part, summary| GpuFault { test, verdict, part, summary, detail: None };
        faults.extend(test.observed.mismatches().iter().map(|wrong| GpuFault {
            detail: Some(&wrong.detail),
            ..fault(Verdict::Wrong, wrong.part.clone(), wrong.to_string())
        }));
        match &test.observed {
            Observed::Health(health) => {
                let signals = health::assess(health).drain.into_iter();
                faults.extend(signals.map(|(signal, what)| fault(Verdict::Unhealthy, Part::Signal { signal }, what)));
            }
            Observed::Speed(speed) => {
                faults.extend(slow_paths(speed).map(|(path, what)| fault(Verdict::Slow, Part::Path { path }, what)));
            }
            _ => {}
        }
    }
    faults.sort_by_key(|fault| std::cmp::Reverse(fault.verdict));
    faults
}

fn slow_paths(speed: &Speed) -> impl Iterator<Item = (Path, String)> {
    speed.rates.iter().filter_map(|rate| {
        let (Judgement::Slow(floor), Some(nominal)) = (nominal::judge(speed, rate), rate.nominal) else { return None };
        let [reached, floor] = [rate.best(), floor].map(|rate| 100.0 * rate / nominal);
        let what = format!("slow {}: {reached:.0}% of nominal, on a retest too; the floor is {floor:.0}%", rate.path);
        Some((rate.path, what))
    })
}

/// How much of each GPU the report's cases have tested.
pub(crate) fn coverage(report: &Report, runs: &[Run]) -> Vec<Coverage> {
    // The ranks of one run divide a GPU's memory. Other runs test the same memory again.
    let (mut by_gpu, mut bytes_in_run) = (BTreeMap::<_, Coverage>::new(), BTreeMap::new());
    for GpuTest { rank, uuid, observed } in report.cases.iter().flat_map(|case| &case.gpus) {
        let coverage = by_gpu.entry(uuid).or_insert_with(|| Coverage { uuid: uuid.clone(), ..Coverage::default() });
        match observed {
            Observed::Memory(memory) => {
                let run = runs.partition_point(|run| run.ranks.end <= *rank);
                let bytes: &mut f64 = bytes_in_run.entry((uuid, run)).or_default();
                *bytes += memory.tested_bytes as f64;
                coverage.memory_share = coverage.memory_share.max(*bytes / memory.total_bytes.max(1) as f64);
            }
            Observed::Units(units) if units.tested_multiprocessors >= coverage.multiprocessors => {
                (coverage.multiprocessors, coverage.units) = (units.tested_multiprocessors, units.units.clone());
            }
            _ => {}
        }
    }
    by_gpu.into_values().collect()
}
