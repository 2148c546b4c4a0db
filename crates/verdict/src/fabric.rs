//! What the tests between ranks have found.

mod collectives;
pub mod pairs;
mod ports;

use rankproof_report::fabric::{Fabric, Link, Medium, PairTest, Purpose};
use rankproof_report::text::describe_ranks;
use rankproof_report::{Case, Rank, Report, Run, Status, Verdict};

use crate::findings::Blame;

/// One thing that is wrong between ranks.
pub(crate) struct Fault {
    pub verdict: Verdict,
    pub blame: Blame,
    pub ranks: Vec<usize>,
    pub what: String,
}

/// The faults that a case has shown, the worst first.
pub(crate) fn faults(case: &Case, ranks: &[Rank], runs: &[Run]) -> Vec<Fault> {
    let mut faults = match &case.fabric {
        Some(Fabric::Pairs(tests)) => pairs::faults(tests, ranks, runs),
        Some(Fabric::Collectives(tests)) => collectives::faults(tests, ranks, runs),
        Some(Fabric::Ports(ports)) => ports::faults(ports, ranks),
        None => Vec::new(),
    };
    faults.sort_by_key(|fault| std::cmp::Reverse(fault.verdict));
    faults
}

/// Sets the status, the reason and the note of a case that tests the fabric.
pub(crate) fn judge(case: &mut Case, ranks: &[Rank], runs: &[Run]) {
    let conclusion = |worst: &Fault| {
        let named: &[usize] = if matches!(worst.blame, Blame::Own | Blame::Outlier) { &worst.ranks } else { &[] };
        (Status::from(worst.verdict), Some(format!("{}: {}", describe_ranks(ranks, named), worst.what)))
    };
    (case.status, case.reason) = faults(case, ranks, runs).first().map_or((Status::Pass, None), conclusion);
    case.note = match &case.fabric {
        Some(Fabric::Pairs(tests)) => pairs::note(tests, ranks),
        Some(Fabric::Collectives(tests)) => collectives::note(tests),
        Some(Fabric::Ports(ports)) => Some(ports::note(ports)),
        None => None,
    };
}

/// The matrix of rates between ranks through MPI.
pub(crate) fn links(report: &Report) -> Vec<Link> {
    let tests = report.cases.iter().flat_map(|case| match &case.fabric {
        Some(Fabric::Pairs(tests)) => &tests[..],
        _ => &[],
    });
    let both_ways = |&PairTest { ranks: [one, other], bytes_per_second: [there, back], .. }: &PairTest| {
        [Link { ranks: [one, other], bytes_per_second: there }, Link { ranks: [other, one], bytes_per_second: back }]
    };
    tests
        .filter(|test| {
            test.purpose == Purpose::Survey && matches!(test.medium, Medium::HostMemory | Medium::DeviceMemory)
        })
        .flat_map(both_ways)
        .collect()
}

/// The place in `runs` of the run that has `rank`.
fn run_of(rank: usize, runs: &[Run]) -> usize {
    runs.partition_point(|run| run.ranks.end <= rank)
}

fn gigabytes(bytes_per_second: f64) -> String {
    format!("{} GB/s", rankproof_report::text::three_digits(bytes_per_second / 1e9))
}
