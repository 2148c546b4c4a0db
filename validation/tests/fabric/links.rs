use std::convert::Infallible;

use proptest::prelude::*;
use rankproof_fabric::schedule::{self, Round};
use rankproof_numerics::Seeded;
use rankproof_report::fabric::{Fabric, Medium, PairTest};
use rankproof_report::{Rank, Report, Verdict};
use rankproof_verdict::{Expectations, merge};

use crate::{drained, job, judged, suspects};

#[derive(Clone, Copy, Debug)]
enum Planted {
    Nothing,
    /// This rank's adapter has half its lanes.
    SlowPort(usize),
    /// All adapters of this rank's host have.
    SlowHost(usize),
    /// This rank's messages to other hosts are late.
    LatePort(usize),
    /// This rank's GPU has half its links to the others of its host.
    SlowGpu(usize),
    /// What this rank sends to other hosts arrives changed.
    CorruptingPort(usize),
    /// What the first of these sends to the second arrives changed.
    CorruptingPair([usize; 2]),
    /// This rank's GPU can reach no other.
    NoPeerAccess(usize),
}

/// Healthy rates differ by a fifth, and one measurement in `spoilt_one_in` meets other traffic.
struct Network<'a> {
    ranks: &'a [Rank],
    planted: Planted,
    seed: u64,
    spoilt_one_in: u64,
}

impl Network<'_> {
    fn measure(&self, number: usize, round: &Round, medium: Medium) -> Vec<PairTest> {
        let host = |rank: usize| &self.ranks[rank].host;
        let test = |&(ranks @ [one, other], purpose): &([usize; 2], _)| {
            let (noise, is_between) =
                (Seeded::new(self.seed, "noise").child(number).child(one), host(one) != host(other));
            let share = match self.planted {
                Planted::SlowPort(rank) if is_between && ranks.contains(&rank) => 0.45,
                Planted::SlowHost(rank) if is_between && ranks.map(host).contains(&host(rank)) => 0.45,
                Planted::SlowGpu(rank) if !is_between && ranks.contains(&rank) => 0.45,
                Planted::NoPeerAccess(rank) if ranks.contains(&rank) => 0.0,
                _ if noise.bits(2).is_multiple_of(self.spoilt_one_in) => 0.3,
                _ => 1.0,
            };
            let is_late = matches!(self.planted, Planted::LatePort(rank) if is_between && ranks.contains(&rank));
            let is_damaged = |path: [usize; 2]| match self.planted {
                Planted::CorruptingPort(rank) => is_between && path[0] == rank,
                Planted::CorruptingPair(bad) => path == bad,
                _ => false,
            };
            let rate =
                |direction| if is_between { 48e9 } else { 350e9 } * share * (1.0 - 0.2 * noise.uniform(direction));
            PairTest {
                ranks,
                medium,
                bytes_per_second: [0, 1].map(rate),
                latency_seconds: Some(if is_late { 500e-6 } else { 2e-6 + 6e-6 * noise.uniform(3) }),
                damaged: [[one, other], [other, one]].map(is_damaged),
                purpose,
            }
        };
        round.iter().map(test).collect()
    }

    /// The report, and the rounds that it took.
    fn survey(&self, pairs: Vec<[usize; 2]>, medium: Medium) -> (Report, usize) {
        let mut rounds = 0;
        let Ok(tests) = schedule::survey(self.ranks, pairs, |round| {
            let mut busy: Vec<usize> = round.iter().flat_map(|(pair, _)| *pair).collect();
            busy.sort_unstable();
            assert!(busy.is_sorted_by(|left, right| left < right), "a rank is in two pairs of a round");
            rounds += 1;
            Ok::<_, Infallible>(self.measure(rounds, round, medium))
        });
        (judged(self.ranks, Fabric::Pairs(tests)), rounds)
    }
}

fn links(ranks: &[Rank], planted: Planted) -> (Report, usize) {
    Network { ranks, planted, seed: 1, spoilt_one_in: u64::MAX }.survey(schedule::rings(ranks), Medium::DeviceMemory)
}

#[test]
fn one_fault_among_4096_ranks_is_located_in_a_few_rounds() {
    let (ranks, one) = (job(512, 8), vec![vec![2749]]);
    for (planted, verdict, accused, rounds) in [
        (Planted::Nothing, Verdict::Pass, vec![], 4),
        (Planted::SlowPort(2749), Verdict::Slow, one.clone(), 6),
        (Planted::LatePort(2749), Verdict::Slow, one.clone(), 6),
        (Planted::SlowGpu(2749), Verdict::Slow, one.clone(), 6),
        (Planted::CorruptingPort(2749), Verdict::Wrong, one.clone(), 5),
        (Planted::CorruptingPair([2749, 2757]), Verdict::Wrong, vec![vec![2749, 2757]], 6),
        (Planted::SlowHost(2749), Verdict::Slow, (2744..2752).map(|rank| vec![rank]).collect(), 20),
    ] {
        let (report, taken) = links(&ranks, planted);
        assert_eq!((report.verdict, suspects(&report), taken), (verdict, accused, rounds), "{planted:?}");
        // Either end of a link that fails only between those two may be healthy.
        let is_located = !matches!(planted, Planted::Nothing | Planted::CorruptingPair(_));
        assert_eq!(drained(&report), Vec::from_iter(is_located.then_some("n343")), "{planted:?}");
        assert_eq!(report.links.len(), 4 * ranks.len());
    }
}

#[test]
fn the_page_shades_the_links_of_a_slow_host() {
    let mut page = Vec::new();
    rankproof_report::html::write(&links(&job(5, 2), Planted::SlowHost(4)).0, &mut page).unwrap();
    let page = String::from_utf8(page).unwrap();
    let map = page.split_once("Links between hosts").unwrap().1.split_once("</table>").unwrap().0;
    let slow_cells: Vec<_> = map.split("<tr><th>n").skip(1).map(|row| row.matches("shade3").count()).collect();
    assert_eq!(slow_cells, [0, 1, 2, 1, 0], "{map}");
}

#[test]
fn of_two_hosts_neither_is_drained_for_their_only_link() {
    let ranks = job(2, 1);
    let (report, _) = links(&ranks, Planted::CorruptingPort(1));
    assert_eq!((report.verdict, suspects(&report), drained(&report)), (Verdict::Wrong, vec![vec![1, 0]], vec![]));
}

#[test]
fn a_gpu_that_lacks_the_peer_access_of_its_like_is_named() {
    let ranks = job(2, 8);
    let network = Network { ranks: &ranks, planted: Planted::NoPeerAccess(11), seed: 1, spoilt_one_in: u64::MAX };
    let (report, _) = network.survey(schedule::gpus_of_each_host(&ranks), Medium::PeerAccess);
    assert_eq!((report.verdict, suspects(&report)), (Verdict::Slow, vec![vec![11]]));
    assert!(report.reasons["n1"].contains("no peer access"), "{:?}", report.reasons);
}

#[test]
fn a_merge_keeps_the_slow_rank_under_its_new_number() {
    let mut later = job(4, 2);
    later.iter_mut().for_each(|rank| rank.host.insert(0, 'b'));
    let reports = vec![links(&job(4, 2), Planted::Nothing).0, links(&later, Planted::SlowPort(5)).0];
    let merged = merge(reports, &Expectations::default());
    assert_eq!((suspects(&merged), drained(&merged)), (vec![vec![13]], vec!["bn2"]));
}

proptest! {
    #[test]
    fn a_bad_port_or_host_is_drained_alone(hosts in 4..40usize, per_host in 1..9usize, place: usize, kind in 0..3usize, seed: u64) {
        let (ranks, rank) = (job(hosts, per_host), place % (hosts * per_host));
        let planted = [Planted::SlowPort, Planted::SlowHost, Planted::CorruptingPort][kind](rank);
        let network = Network { ranks: &ranks, planted, seed, spoilt_one_in: u64::MAX };
        let (report, _) = network.survey(schedule::rings(&ranks), Medium::DeviceMemory);
        prop_assert_eq!(drained(&report), [&ranks[rank].host]);
    }
}

#[test]
fn other_traffic_alone_accuses_nobody() {
    for (seed, (hosts, per_host)) in (0..20).zip([(512, 8), (5, 1), (3, 4), (2, 8), (1, 8)].into_iter().cycle()) {
        let ranks = job(hosts, per_host);
        let network = Network { ranks: &ranks, planted: Planted::Nothing, seed, spoilt_one_in: 50 };
        let (report, _) = network.survey(schedule::rings(&ranks), Medium::DeviceMemory);
        assert_eq!(report.verdict, Verdict::Pass, "{:?}", report.reasons);
    }
}
