//! Who is at fault when a collective fails, from its results on fewer and fewer ranks.

use std::collections::BTreeSet;

use rankproof_report::fabric::CollectiveTest;
use rankproof_report::{Rank, Run, Verdict};

use super::{Fault, gigabytes, run_of};
use crate::findings::Blame;

pub(super) fn faults(tests: &[CollectiveTest], ranks: &[Rank], runs: &[Run]) -> Vec<Fault> {
    let run = |test: &CollectiveTest| test.ranks.first().map(|&rank| run_of(rank, runs));
    tests.chunk_by(|left, right| run(left) == run(right)).flat_map(|tests| faults_of_run(tests, ranks)).collect()
}

fn faults_of_run(tests: &[CollectiveTest], ranks: &[Rank]) -> Vec<Fault> {
    let fault = |test: &CollectiveTest, located: Option<usize>| {
        let failure = test.failure.as_ref()?;
        let blame = match located {
            Some(_) => Blame::Own,
            // A firewall or a wrong setting makes NCCL hang too.
            None if failure.hung => Blame::Nobody,
            None => Blame::Unlocated,
        };
        let verdict = if failure.hung { Verdict::Error } else { Verdict::Wrong };
        Some(Fault {
            verdict,
            blame,
            ranks: located.map_or_else(|| test.ranks.clone(), |rank| vec![rank]),
            what: failure.detail.clone(),
        })
    };
    let cleared: BTreeSet<usize> =
        tests.iter().filter(|test| test.failure.is_none()).flat_map(|test| test.ranks.clone()).collect();
    // A rank is at fault if it fails with just one other, which has passed without it.
    let mut named = BTreeSet::new();
    let with_culprit = |test: &CollectiveTest| {
        let &[one, other] = &test.ranks[..] else { return None };
        let culprit = match (cleared.contains(&one), cleared.contains(&other)) {
            (false, true) => one,
            (true, false) => other,
            _ => return None,
        };
        fault(test, Some(culprit)).filter(|_| named.insert(culprit))
    };
    let mut faults: Vec<Fault> = tests.iter().filter_map(with_culprit).collect();
    // What hangs on most hosts has a cause that they share, such as a network without links between its rails.
    let hosts =
        |of: &[usize]| of.iter().filter_map(|&rank| Some(&ranks.get(rank)?.host)).collect::<BTreeSet<_>>().len();
    let hit = hosts(&Vec::from_iter(named.iter().copied()));
    if hit > 1 && 2 * hit > hosts(&tests[0].ranks) && faults.iter().all(|fault| fault.verdict == Verdict::Error) {
        return Vec::from_iter(fault(&tests[0], None));
    }
    let unexplained =
        tests.iter().filter(|test| test.failure.is_some() && !test.ranks.iter().any(|rank| named.contains(rank)));
    faults.extend(unexplained.min_by_key(|test| test.ranks.len()).and_then(|test| fault(test, None)));
    faults
}

pub(super) fn note(tests: &[CollectiveTest]) -> Option<String> {
    let rates = &tests.first()?.rates;
    let best = rates.iter().max_by(|left, right| left.bus_bytes_per_second.total_cmp(&right.bus_bytes_per_second))?;
    let quickest = rates.iter().map(|rate| rate.seconds).fold(f64::INFINITY, f64::min);
    Some(format!(
        "bus bandwidth up to {}, at {} bytes; latency {:.0} µs",
        gigabytes(best.bus_bytes_per_second),
        best.bytes,
        1e6 * quickest
    ))
}
