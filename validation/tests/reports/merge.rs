use rankproof_report::peers::SlowMargin;
use rankproof_report::*;

use crate::{passing, rendered};

/// Four hosts, each tested by itself, after `change` to the third.
fn fleet(change: impl FnOnce(&mut Report)) -> Report {
    let mut runs = [1, 2, 3, 4].map(|host| passing(host, 4));
    change(&mut runs[2]);
    merge(&runs, SlowMargin::from_percent(None))
}

fn accused(report: &Report) -> Vec<usize> {
    report.suspects.iter().flat_map(|suspect| suspect.ranks.clone()).collect()
}

#[test]
fn a_healthy_fleet_passes_as_one_table() {
    let merged = fleet(|_| {});
    assert_eq!((merged.verdict, merged.cases.len(), merged.gpu_count()), (Verdict::Pass, 5, 16));
    assert_eq!(merged.hosts_that_are(HostStatus::Passed), ["n01", "n02", "n03", "n04"]);
}

#[test]
fn a_node_that_is_slow_throughout_shows_only_beside_the_others() {
    let merged = fleet(|run| run.cases[0].rank_seconds.fill(Estimate::of(&[6e-4])));
    assert_eq!((merged.verdict, accused(&merged)), (Verdict::Slow, vec![8, 9, 10, 11]));
    assert_eq!(merged.hosts_that_are(HostStatus::Failed), ["n03"]);
}

#[test]
fn a_node_with_other_bits_is_outvoted_unless_its_stack_differs() {
    let merged = fleet(|run| run.cases[0].digest = Some("bb".into()));
    assert_eq!((merged.verdict, merged.hosts_that_are(HostStatus::Failed)), (Verdict::Wrong, vec!["n03"]));
    let upgraded = fleet(|run| {
        run.cases[0].digest = Some("bb".into());
        run.stack.insert("driver".into(), "590.2".into());
    });
    assert_eq!(upgraded.verdict, Verdict::Pass);
}

#[test]
fn a_node_whose_run_ended_early_is_untested() {
    let merged = fleet(|run| run.conclude(Some("no GPU is visible".into())));
    insta::assert_snapshot!(rendered(|to| table::write(&merged, to)));
}

#[test]
fn a_bad_link_between_hosts_drains_neither() {
    let mut report = passing(1, 12);
    report.accuse(vec![3, 4], "a damaged message".into());
    report.conclude(None);
    assert_eq!(
        Vec::from_iter(report.hosts.into_values()),
        [HostStatus::Untested, HostStatus::Untested, HostStatus::Passed]
    );
}
