use std::convert::Infallible;

use proptest::prelude::*;
use rankproof_report::fabric::{CollectiveFailure, CollectiveTest, Fabric};
use rankproof_report::{Report, Verdict};

use crate::{drained, job, judged, suspects};

/// The report of a collective that fails on the sets of ranks for which `fails` holds, and its attempts.
fn searched(hosts: usize, per_host: usize, hung: bool, fails: impl Fn(&[usize]) -> bool) -> (Report, usize) {
    let (ranks, mut tests) = (job(hosts, per_host), Vec::new());
    let mut attempt = |members: &[usize]| {
        let failure = fails(members).then(|| CollectiveFailure { hung, detail: "planted".into() });
        tests.push(CollectiveTest { ranks: members.into(), rates: Vec::new(), failure });
        Ok::<_, Infallible>(fails(members))
    };
    assert_eq!(attempt(&Vec::from_iter(0..ranks.len())), Ok(true));
    let Ok(()) = rankproof_fabric::search(&Vec::from_iter((0..ranks.len()).map(|rank| rank / per_host)), attempt);
    let attempts = tests.len() - 1;
    (judged(&ranks, Fabric::Collectives(tests)), attempts)
}

#[test]
fn one_rank_of_4096_is_found_in_24_attempts() {
    let (report, attempts) = searched(512, 8, false, |members| members.contains(&2749));
    assert_eq!((report.verdict, suspects(&report), attempts), (Verdict::Wrong, vec![vec![2749]], 24));
}

#[test]
fn a_hang_of_every_set_of_ranks_accuses_nobody() {
    let (report, attempts) = searched(64, 8, true, |_| true);
    assert_eq!(attempts, 6);
    assert_eq!((report.verdict, suspects(&report), drained(&report)), (Verdict::Error, vec![], vec![]));
}

#[test]
fn a_firewall_between_all_hosts_accuses_nobody() {
    for (hosts, per_host) in (2..8).flat_map(|hosts| [1, 2, 3, 8].map(|per_host| (hosts, per_host))) {
        let spans_hosts = |members: &[usize]| members.iter().any(|rank| rank / per_host != members[0] / per_host);
        let (report, _) = searched(hosts, per_host, true, spans_hosts);
        assert_eq!((report.verdict, drained(&report)), (Verdict::Error, vec![]), "{hosts} hosts of {per_host}");
    }
}

#[test]
fn a_host_that_reaches_no_other_is_drained_alone() {
    for (hosts, per_host, bad) in [(3, 1, 0), (3, 8, 1), (4, 8, 0), (5, 2, 4), (512, 8, 343)] {
        let is_on_it = |rank: &usize| rank / per_host == bad;
        let (report, _) =
            searched(hosts, per_host, true, |members| members.iter().any(is_on_it) && !members.iter().all(is_on_it));
        assert_eq!(drained(&report), [format!("n{bad}")], "{hosts} hosts of {per_host}");
    }
}

#[test]
fn of_two_ranks_neither_is_named() {
    let (report, _) = searched(2, 1, false, |members| members.contains(&1));
    assert_eq!((report.verdict, suspects(&report), drained(&report)), (Verdict::Wrong, vec![], vec![]));
}

proptest! {
    #[test]
    fn a_wrong_or_hanging_rank_is_named_alone(hosts in 1..20usize, per_host in 1..9usize, place: usize, hung: bool) {
        prop_assume!(hosts * per_host >= 3);
        let bad = place % (hosts * per_host);
        let (report, _) = searched(hosts, per_host, hung, |members| members.contains(&bad));
        prop_assert_eq!(suspects(&report), [[bad]]);
        prop_assert_eq!(report.verdict, if hung { Verdict::Error } else { Verdict::Wrong });
    }

    #[test]
    fn a_rank_whose_adapter_fails_drains_its_host_alone(hosts in 3..20usize, per_host in 1..9usize, place: usize) {
        let bad = place % (hosts * per_host);
        let uses_adapter =
            |members: &[usize]| members.contains(&bad) && members.iter().any(|rank| rank / per_host != bad / per_host);
        let (report, _) = searched(hosts, per_host, true, uses_adapter);
        prop_assert_eq!(drained(&report), [format!("n{}", bad / per_host)]);
    }
}
