use rankproof_report::*;
use rankproof_validation::Rankproof;
use rankproof_validation::fleet::{Fleet, NOW, Planted};
use rankproof_verdict::{Expectations, judge, merge};

use crate::{end_early, interrupt, passing, rendered, store};

fn merged(reports: impl Into<Vec<Report>>) -> Report {
    merge(reports.into(), &Expectations { now: NOW, ..Expectations::default() })
}

/// Four hosts, each tested by itself, after `change` to the third.
fn fleet(change: impl FnOnce(&mut Report)) -> Report {
    let mut runs = [1, 2, 3, 4].map(|host| passing(host, 4));
    change(&mut runs[2]);
    merged(runs)
}

fn accused(report: &Report) -> Vec<usize> {
    report.suspects.iter().flat_map(|suspect| suspect.ranks.clone()).collect()
}

fn give_other_bits(run: &mut Report) {
    run.cases[0].rank_digests = [("bb".into(), vec![0, 1, 2, 3])].into();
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
fn a_node_with_other_bits_is_outvoted_unless_its_libraries_or_seed_differ() {
    let merged = fleet(give_other_bits);
    assert_eq!((merged.verdict, merged.hosts_that_are(HostStatus::Failed)), (Verdict::Wrong, vec!["n03"]));
    let upgraded = fleet(|run| {
        give_other_bits(run);
        run.ranks.iter_mut().for_each(|rank| drop(rank.stack.insert("driver".into(), "590.2".into())));
    });
    let reseeded = fleet(|run| {
        give_other_bits(run);
        run.seed = 2;
    });
    assert_eq!([upgraded.verdict, reseeded.verdict], [Verdict::Pass; 2]);
}

#[test]
fn two_hosts_that_disagree_drain_neither_until_a_third_decides() {
    let mut odd = passing(2, 4);
    give_other_bits(&mut odd);
    let pair = merged([passing(1, 4), odd]);
    assert_eq!((pair.verdict, pair.hosts_that_are(HostStatus::Untested)), (Verdict::Wrong, vec!["n01", "n02"]));
    let three = merged([pair, passing(3, 4)]);
    assert_eq!(Vec::from_iter(three.hosts.into_values()), [HostStatus::Passed, HostStatus::Failed, HostStatus::Passed]);
}

#[test]
fn a_node_whose_run_ended_early_is_untested() {
    let merged = fleet(|run| end_early(run, Ending::of_rank(0, Cause::SetUp, "no GPU is visible", None)));
    insta::assert_snapshot!(rendered(|to| table::write(&merged, to)));
}

#[test]
fn a_pass_does_not_hide_another_run_of_the_same_host() {
    let mut interrupted = passing(1, 4);
    interrupt(&mut interrupted);
    assert_eq!(merged([passing(1, 4), interrupted]).hosts["n01"], HostStatus::Untested);
}

#[test]
fn every_text_of_a_merge_uses_its_rank_numbers() {
    let merged = fleet(|run| {
        run.cases[1].failures.push(Failure::of_digest(vec![1], "y"));
        judge(run);
        end_early(run, Ending::of_rank(2, Cause::Died, "died", Some(run.cases[3].name())));
    });
    assert_eq!(accused(&merged), [9, 10]);
    assert!(merged.cases[1].reason.as_ref().unwrap().starts_with("rank 9 (n03"));
    assert_eq!(merged.error.unwrap(), "1 of 4 runs did not finish; the first: rank 10 died");
}

#[test]
fn a_bad_link_between_hosts_drains_neither() {
    let mut report = passing(1, 12);
    report.cases[1].failures.push(Failure::of_digest(vec![3, 4], "halo received"));
    judge(&mut report);
    assert_eq!(
        Vec::from_iter(report.hosts.into_values()),
        [HostStatus::Untested, HostStatus::Untested, HostStatus::Passed]
    );
}

#[test]
fn a_host_with_one_gpu_is_not_asked_for_the_cases_of_several() {
    let mut lone = passing(3, 1);
    lone.cases.retain(|case| case.id != "sparse/dot");
    assert_eq!(merged([passing(1, 4), passing(2, 4), lone]).verdict, Verdict::Pass);
}

#[test]
fn one_clock_that_is_far_ahead_makes_no_report_stale() {
    assert_eq!(fleet(|run| run.started += 1 << 25).verdict, Verdict::Pass);
}

#[test]
fn the_command_lists_missing_stale_and_failed_hosts_with_their_own_reasons() {
    let planted =
        [Planted::WrongValue, Planted::DeadDriver, Planted::NoReport, Planted::StaleReport, Planted::FewCases];
    let fleet = Fleet { hosts: 9, gpus_per_host: 2, planted: (1..).zip(planted).collect(), seed: 1 };
    let (rankproof, mut names) = (Rankproof::in_scratch(), String::new());
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    for (number, report) in fleet.reports().into_iter().enumerate() {
        store(&rankproof, &format!("{number}.json"), &Report { started: report.started + now - NOW, ..report });
        names += &format!(" {number}.json");
    }
    let flags = "--expect-hosts 'n[000-008]' --max-age 24h --json all.json";
    let finished = rankproof.run(&format!("report {names} {flags} --verbose --drain-list -")).expect_status(5);
    let lists = &finished.stderr[finished.stderr.find("suspect:").unwrap()..];
    insta::assert_snapshot!(format!("{}\n{lists}", finished.stdout));

    // A stored merge keeps all of that.
    rankproof.run("report all.json --json again.json").expect_status(5);
    assert_eq!(rankproof.report("again.json"), rankproof.report("all.json"));
    store(&rankproof, "old.json", &Report { started: now - 7200, ..passing(1, 1) });
    rankproof.run("report old.json").expect_status(0);
    assert!(rankproof.run("report old.json --max-age 1h").expect_status(3).stdout.contains("2 hours old"));
}
