//! Holds each pair of ranks against like pairs, and blames the end that the bad ones have in common.
//!
//! A rank is in doubt if all its pairs of one kind are bad. It is named only if it is bad in its retests too,
//! each with a partner that was found good.

use std::collections::{BTreeMap, BTreeSet};

use rankproof_report::fabric::{Medium, PairTest, Purpose};
use rankproof_report::{Rank, Run, Verdict, ranks_by_host};

use super::{Fault, gigabytes, run_of};
use crate::findings::Blame;

/// A link that has lost half its lanes reaches half the rate.
const LEAST_SHARE: f64 = 0.6;
/// Ranks without a GPU of their own may share cores with other work, which slows their messages too.
const LEAST_SHARE_IF_SHARED: f64 = 0.25;
/// Each switch on the way adds to a healthy latency, so only this multiple counts, and only above this time.
const LATENCY_FACTOR: f64 = 10.0;
const SHORTEST_JUDGED_LATENCY: f64 = 100e-6;
/// A rank is named slow only after this many retests.
const RETESTS: usize = 2;
const CONTROLS: usize = 3;

/// The pairs to measure next, given the tests of one run so far. There are none once all is decided.
pub fn retests(tests: &[PairTest], ranks: &[Rank]) -> Vec<([usize; 2], Purpose)> {
    like_pairs(tests, ranks, &[]).iter().flat_map(LikePairs::retests).collect()
}

pub(super) fn faults(tests: &[PairTest], ranks: &[Rank], runs: &[Run]) -> Vec<Fault> {
    like_pairs(tests, ranks, runs).iter().flat_map(LikePairs::faults).collect()
}

pub(super) fn note(tests: &[PairTest], ranks: &[Rank]) -> Option<String> {
    let describe = |(is_within, place)| {
        let mut rates: Vec<f64> = valid(tests, ranks)
            .filter(|test| test.purpose == Purpose::Survey && is_within_host(test, ranks) == is_within)
            .map(rate)
            .collect();
        rates.sort_by(f64::total_cmp);
        let (&slowest, median) = (rates.first()?, rates[rates.len() / 2]);
        let pairs = rankproof_report::text::counted(rates.len(), "pair");
        Some(format!("{pairs} {place}: median {}, slowest {}", gigabytes(median), gigabytes(slowest)))
    };
    let notes: Vec<String> =
        [(true, "within a host"), (false, "between hosts")].into_iter().filter_map(describe).collect();
    (!notes.is_empty()).then(|| notes.join("; "))
}

fn valid<'a>(tests: &'a [PairTest], ranks: &[Rank]) -> impl Iterator<Item = &'a PairTest> + use<'a> {
    let count = ranks.len();
    tests.iter().filter(move |test| test.ranks.iter().all(|&rank| rank < count))
}

fn is_within_host(test: &PairTest, ranks: &[Rank]) -> bool {
    ranks[test.ranks[0]].host == ranks[test.ranks[1]].host
}

/// That of the slower direction.
fn rate(test: &PairTest) -> f64 {
    test.bytes_per_second[0].min(test.bytes_per_second[1])
}

fn is_damaged(test: &PairTest) -> bool {
    test.damaged.contains(&true)
}

/// Pairs of one run that should be equally fast.
struct LikePairs<'a> {
    ranks: &'a [Rank],
    is_within_host: bool,
    survey: Vec<&'a PairTest>,
    /// By the rank in doubt.
    retests: BTreeMap<usize, Vec<&'a PairTest>>,
    usual_in_survey: Option<Usual>,
    usual_in_retests: Option<Usual>,
    /// The share of the survey's pairs that have peer access, or do not need it.
    connected_share: f64,
}

#[derive(Clone, Copy)]
struct Usual {
    bytes_per_second: f64,
    latency_seconds: f64,
}

fn like_pairs<'a>(tests: &'a [PairTest], ranks: &'a [Rank], runs: &[Run]) -> Vec<LikePairs<'a>> {
    // A rank's place on its host decides which adapter it uses, and how near that is. Of two hosts, all pairs
    // count as alike, because each place would have only one.
    let mut places = vec![0; ranks.len()];
    let whole = [Run { ranks: 0..ranks.len(), seed: 0, command: String::new() }];
    for run in if runs.is_empty() { &whole } else { runs } {
        let hosts = ranks_by_host(ranks.get(run.ranks.clone()).unwrap_or_default());
        for host in hosts.iter().filter(|_| hosts.len() > 2) {
            host.iter().enumerate().for_each(|(place, &rank)| places[run.ranks.start + rank] = place);
        }
    }
    let mut by_kind = BTreeMap::<_, Vec<&PairTest>>::new();
    for test in valid(tests, ranks) {
        let is_within = is_within_host(test, ranks);
        let mut ends = test
            .ranks
            .map(|rank| (ranks[rank].gpus.first().map(|gpu| &gpu.name), if is_within { 0 } else { places[rank] }));
        ends.sort();
        by_kind.entry((run_of(test.ranks[0], runs), test.medium, is_within, ends)).or_default().push(test);
    }
    by_kind.into_iter().map(|((_, _, is_within, _), tests)| LikePairs::new(ranks, is_within, &tests)).collect()
}

impl<'a> LikePairs<'a> {
    fn new(ranks: &'a [Rank], is_within_host: bool, tests: &[&'a PairTest]) -> Self {
        let with = |purpose| tests.iter().copied().filter(move |test| test.purpose == purpose).collect::<Vec<_>>();
        // One slow host among three or four spoils half of the pairs between hosts, or more. Within a host,
        // half of the pairs may have a bridge that the others lack.
        let quarters_that_are_slower = if is_within_host { 2 } else { 3 };
        let usual = |tests: &[&PairTest]| {
            let pick = |mut values: Vec<f64>| {
                values.sort_by(f64::total_cmp);
                values.get((values.len() * quarters_that_are_slower).div_ceil(4).checked_sub(1)?).copied()
            };
            Some(Usual {
                bytes_per_second: pick(tests.iter().map(|test| rate(test)).collect())?,
                latency_seconds: -pick(tests.iter().map(|test| -test.latency_seconds.unwrap_or(0.0)).collect())?,
            })
        };
        let (survey, mut retests) = (with(Purpose::Survey), BTreeMap::<_, Vec<_>>::new());
        with(Purpose::Retest).into_iter().for_each(|test| retests.entry(test.ranks[0]).or_default().push(test));
        Self {
            ranks,
            is_within_host,
            usual_in_survey: usual(&survey),
            usual_in_retests: usual(&with(Purpose::Control)),
            connected_share: survey.iter().filter(|test| rate(test) > 0.0).count() as f64 / survey.len() as f64,
            survey,
            retests,
        }
    }

    /// What is slow about `test`, if anything is.
    fn slowness(&self, test: &PairTest) -> Option<String> {
        // On a host with several processors, most pairs may lack peer access by design.
        if rate(test) == 0.0 {
            return (self.connected_share >= 0.5).then(|| "no peer access, which like pairs have".into());
        }
        let usual = if test.purpose == Purpose::Survey { self.usual_in_survey } else { self.usual_in_retests }?;
        let has_own_gpus = test.ranks.iter().all(|&rank| self.ranks[rank].has_gpus_to_itself());
        // Within a host, a copy through host memory or from a shared GPU times no link.
        if self.is_within_host && (test.medium == Medium::HostMemory || !has_own_gpus) {
            return None;
        }
        let least_share = if has_own_gpus { LEAST_SHARE } else { LEAST_SHARE_IF_SHARED };
        let longest = SHORTEST_JUDGED_LATENCY.max(LATENCY_FACTOR * usual.latency_seconds);
        match test.latency_seconds.filter(|&latency| has_own_gpus && latency > longest) {
            _ if rate(test) < least_share * usual.bytes_per_second => {
                Some(format!("{}, where like pairs reach {}", gigabytes(rate(test)), gigabytes(usual.bytes_per_second)))
            }
            latency => latency.map(|latency| {
                format!(
                    "a latency of {:.0} µs, where like pairs have {:.0}",
                    1e6 * latency,
                    1e6 * usual.latency_seconds
                )
            }),
        }
    }

    fn is_good(&self, test: &PairTest) -> bool {
        !is_damaged(test) && rate(test) > 0.0 && self.slowness(test).is_none()
    }

    fn ends_where(&self, holds: impl Fn(&PairTest) -> bool) -> BTreeSet<usize> {
        self.survey.iter().filter(|test| holds(test)).flat_map(|test| test.ranks).collect()
    }

    /// The ranks whose pairs in the survey were all slow.
    fn seemingly_slow(&self) -> BTreeSet<usize> {
        &self.ends_where(|_| true) - &self.ends_where(|test| self.slowness(test).is_none())
    }

    /// The ends of damaged pairs, except one that has a whole pair while its partner has none.
    fn seemingly_damaging(&self) -> BTreeSet<usize> {
        let with_whole_pair = self.ends_where(|test| !is_damaged(test));
        let in_doubt = |test: &&PairTest| {
            let is_cleared = test.ranks.map(|rank| with_whole_pair.contains(&rank));
            test.ranks
                .into_iter()
                .zip(is_cleared)
                .filter(move |&(_, own)| !own || is_cleared == [true; 2])
                .map(|(rank, _)| rank)
        };
        self.survey.iter().filter(|test| is_damaged(test)).flat_map(in_doubt).collect()
    }

    fn retests_of(&self, rank: usize) -> &[&'a PairTest] {
        self.retests.get(&rank).map_or(&[], Vec::as_slice)
    }

    fn retests(&self) -> Vec<([usize; 2], Purpose)> {
        let is_undecided = |&rank: &usize| {
            let done = self.retests_of(rank);
            done.len() < RETESTS && done.iter().all(|test| self.slowness(test).is_some())
        };
        let damaging = self.seemingly_damaging().into_iter().filter(|&rank| self.retests_of(rank).is_empty());
        let in_doubt: BTreeSet<usize> =
            self.seemingly_slow().into_iter().filter(is_undecided).chain(damaging).collect();
        if in_doubt.is_empty() {
            return Vec::new();
        }
        let good = &(&self.ends_where(|test| self.is_good(test)) - &self.seemingly_damaging()) - &in_doubt;
        let good: Vec<usize> = good.into_iter().collect();
        let with_third = |&rank: &usize| {
            // Each retest starts its search elsewhere, so that it gets another partner where there is one.
            let start = good.partition_point(|&other| other < rank) + 1 + self.retests_of(rank).len();
            let fits = |&&other: &&usize| (self.ranks[other].host == self.ranks[rank].host) == self.is_within_host;
            let third = good.iter().cycle().skip(start).take(good.len()).find(fits)?;
            Some(([rank, *third], Purpose::Retest))
        };
        let mut pairs: Vec<_> = in_doubt.iter().filter_map(with_third).collect();
        if !pairs.is_empty() {
            let controls = self.survey.iter().filter(|test| self.is_good(test));
            let step = controls.clone().count().div_ceil(CONTROLS).max(1);
            pairs.extend(controls.step_by(step).map(|test| (test.ranks, Purpose::Control)));
        }
        pairs
    }

    fn faults(&self) -> Vec<Fault> {
        let fault =
            |verdict, ranks: &[usize], what: String| Fault { verdict, blame: Blame::Own, ranks: ranks.into(), what };
        let place = if self.is_within_host { "within its host" } else { "to other hosts" };
        let mut faults = Vec::new();
        for (&rank, retests) in &self.retests {
            let slowness: Option<Vec<String>> = retests.iter().map(|test| self.slowness(test)).collect();
            if retests.iter().any(|test| is_damaged(test)) {
                faults.push(fault(
                    Verdict::Wrong,
                    &[rank],
                    format!("its links {place} change data, with a good partner too"),
                ));
            } else if let Some([_, .., last]) = slowness.as_deref() {
                faults.push(fault(
                    Verdict::Slow,
                    &[rank],
                    format!("its links {place} are slow, on retests too: {last}"),
                ));
            }
        }
        let named: BTreeSet<usize> = faults.iter().map(|fault| fault.ranks[0]).collect();
        for test in self.survey.iter().filter(|test| !test.ranks.iter().any(|rank| named.contains(rank))) {
            let [one, other] = test.ranks;
            if is_damaged(test) {
                let ends = if test.damaged[0] { [one, other] } else { [other, one] };
                faults.push(fault(Verdict::Wrong, &ends, "data arrived changed".into()));
            } else if rate(test) == 0.0 && self.connected_share >= 0.75 {
                faults.extend(self.slowness(test).map(|what| fault(Verdict::Slow, &test.ranks, what)));
            }
        }
        faults
    }
}
