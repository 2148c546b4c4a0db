//! The verdict on simulated fleets: exactly the planted hosts are named.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::select;
use rankproof_report::*;
use rankproof_validation::fleet::{Fleet, Planted};
use rankproof_verdict::{exit_status, judge};

use crate::{end_early, passing};

/// The table of verdicts: what a fault gives by itself, and what its host then is.
const TABLE: [(Planted, Verdict, HostStatus); 18] = [
    (Planted::WrongValue, Verdict::Wrong, HostStatus::Failed),
    (Planted::OtherBits, Verdict::Wrong, HostStatus::Failed),
    (Planted::SlowGpu, Verdict::Slow, HostStatus::Failed),
    (Planted::SlowHost, Verdict::Slow, HostStatus::Failed),
    (Planted::SlowHostLink, Verdict::Slow, HostStatus::Failed),
    (Planted::BadUnit, Verdict::Wrong, HostStatus::Failed),
    (Planted::Unhealthy, Verdict::Unhealthy, HostStatus::Failed),
    (Planted::BelowNominal, Verdict::Slow, HostStatus::Failed),
    (Planted::OtherLibrary, Verdict::Pass, HostStatus::Passed),
    (Planted::BusyGpu, Verdict::Pass, HostStatus::Passed),
    (Planted::WrongThenKilled, Verdict::Wrong, HostStatus::Failed),
    (Planted::DeadDriver, Verdict::Error, HostStatus::Failed),
    (Planted::Hang, Verdict::Error, HostStatus::Failed),
    (Planted::Death, Verdict::Error, HostStatus::Failed),
    (Planted::MissingLibrary, Verdict::Error, HostStatus::Untested),
    (Planted::NoReport, Verdict::Error, HostStatus::Untested),
    (Planted::StaleReport, Verdict::Error, HostStatus::Untested),
    (Planted::FewCases, Verdict::Error, HostStatus::Untested),
];
/// The first rows are those that let a job get to its end.
const ROWS_THAT_FINISH: usize = 10;

fn row(planted: Planted) -> (Verdict, HostStatus) {
    TABLE.iter().find(|row| row.0 == planted).map(|row| (row.1, row.2)).unwrap()
}

/// Up to 4,096 GPUs, with faults from the first `rows` on up to a quarter of the hosts.
fn fleets(rows: usize) -> impl Strategy<Value = Fleet> {
    let faults = select(TABLE[..rows].iter().map(|row| row.0).collect::<Vec<_>>());
    (prop_oneof![8..32usize, 32..512usize, Just(512)], select(vec![1, 2, 4, 8]), any::<u64>()).prop_flat_map(
        move |(hosts, gpus_per_host, seed)| {
            let planted = prop::collection::btree_map(0..hosts, faults.clone(), 0..=hosts / 4);
            planted.prop_map(move |planted| Fleet { hosts, gpus_per_host, planted, seed })
        },
    )
}

fn assert_names_exactly_the_planted(fleet: &Fleet, report: &Report) {
    let status = |host| fleet.planted.get(&host).map_or(HostStatus::Passed, |&planted| row(planted).1);
    let expected: BTreeMap<_, _> = (0..fleet.hosts).map(|host| (Fleet::host(host), status(host))).collect();
    assert_eq!(report.hosts, expected, "{:?}", report.reasons);
    assert_eq!(report.verdict, fleet.planted.values().map(|&planted| row(planted).0).max().unwrap_or(Verdict::Pass));
    let not_passed = expected.iter().filter(|(_, status)| **status != HostStatus::Passed).map(|(host, _)| host);
    assert!(report.reasons.keys().eq(not_passed));

    let mut stored = json::read(&crate::rendered(|to| json::write(report, to))).unwrap();
    judge(&mut stored);
    assert!(stored == *report, "judging a stored report changed it");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_merge_names_exactly_the_planted_hosts(fleet in fleets(TABLE.len())) {
        assert_names_exactly_the_planted(&fleet, &fleet.host_by_host());
    }

    #[test]
    fn one_job_names_exactly_the_planted_hosts(fleet in fleets(ROWS_THAT_FINISH)) {
        assert_names_exactly_the_planted(&fleet, &fleet.as_one_job());
    }

    #[test]
    fn noise_alone_names_no_host(seed: u64) {
        let fleet = Fleet { hosts: 512, gpus_per_host: 8, planted: BTreeMap::new(), seed };
        prop_assert_eq!([fleet.as_one_job().verdict, fleet.host_by_host().verdict], [Verdict::Pass; 2]);
    }
}

#[test]
fn each_fault_gives_its_row_among_4096_gpus() {
    for (planted, ..) in TABLE {
        let fleet = Fleet { hosts: 512, gpus_per_host: 8, planted: [(77, planted)].into(), seed: 1 };
        assert_names_exactly_the_planted(&fleet, &fleet.host_by_host());
    }
}

#[test]
fn a_job_that_stops_drains_only_the_host_that_stopped_it() {
    for planted in
        [Planted::WrongThenKilled, Planted::DeadDriver, Planted::Hang, Planted::Death, Planted::MissingLibrary]
    {
        let report = Fleet { hosts: 512, gpus_per_host: 8, planted: [(77, planted)].into(), seed: 1 }.as_one_job();
        assert_eq!((report.verdict, report.hosts["n077"]), row(planted));
        assert!(report.hosts.iter().all(|(host, &status)| host == "n077" || status == HostStatus::Untested));
    }
}

/// The failed hosts among three of four GPUs each, after these endings: a rank, a cause, and whether in a case.
fn failed_after(endings: impl IntoIterator<Item = (usize, Cause, bool)>) -> Vec<String> {
    let mut report = passing(1, 12);
    for (rank, cause, is_in_case) in endings {
        let case = is_in_case.then(|| report.cases[1].name());
        end_early(&mut report, Ending::of_rank(rank, cause, "…", case));
    }
    assert_eq!((report.verdict, report.hosts_that_are(HostStatus::Passed)), (Verdict::Error, vec![]));
    report.hosts_that_are(HostStatus::Failed).into_iter().map(Into::into).collect()
}

#[test]
fn a_lost_rank_counts_only_within_a_case_and_where_nothing_else_explains_it() {
    assert_eq!(failed_after([(5, Cause::Died, true), (9, Cause::Died, true), (0, Cause::SetUp, true)]), ["n02"]);
    assert_eq!(failed_after([(5, Cause::Hung, false)]), [""; 0]);
    assert_eq!(failed_after([(0, Cause::SetUp, true), (5, Cause::Died, true)]), [""; 0]);
    assert_eq!(failed_after((0..12).map(|rank| (rank, Cause::Hung, true))), [""; 0]);
}

#[test]
fn silence_counts_only_where_all_other_hosts_answer() {
    let waiting = |ranks: std::ops::Range<usize>| ranks.map(|rank| (rank, Cause::Waited, true));
    assert_eq!(failed_after(waiting(0..8)), ["n03"]);
    assert_eq!(failed_after(waiting(0..11)), ["n03"]);
    assert_eq!([failed_after(waiting(0..4)), failed_after(waiting(0..12))], [[""; 0]; 2]);
}

#[test]
fn input_that_cannot_be_judged_is_status_2_and_accuses_nobody() {
    let mut report = passing(1, 4);
    end_early(&mut report, Ending::of_rank(1, Cause::BadInput, "its sums overflow", None));
    assert_eq!((exit_status(&report), report.hosts["n01"]), (2, HostStatus::Untested));
}

#[test]
fn a_replay_needs_only_the_hosts_that_it_names() {
    let replay = |hosts, planted| {
        let fleet = Fleet { hosts, gpus_per_host: 2, planted: [(hosts - 1, planted)].into(), seed: 1 };
        format!("{planted:?} among {hosts}: {}\n", fleet.as_one_job().suspects[0].replay)
    };
    let cases = [
        (1, Planted::WrongValue),
        (1, Planted::Hang),
        (64, Planted::WrongValue),
        (64, Planted::Death),
        (64, Planted::SlowGpu),
    ];
    insta::assert_snapshot!(cases.map(|(hosts, planted)| replay(hosts, planted)).concat());
}
