use std::collections::BTreeSet;

use rankproof_report::{HostStatus, SameBits, Stage, Status, Verdict};
use rankproof_validation::Rankproof;

use crate::SMALL;

#[test]
fn a_cpu_run_passes_its_golden_digests_and_says_that_no_gpu_was_tested() {
    let rankproof = Rankproof::in_scratch();
    let finished = rankproof.run("run --backend cpu --np 2 --json run.json").expect_status(0);
    assert!(finished.stdout.ends_with("on 2 ranks; no GPU was tested\n"), "{finished:?}");
    assert!(finished.progress.contains(" on cpu"), "{finished:?}");
    let report = rankproof.report("run.json");
    assert_eq!(
        report.cases.iter().map(|case| case.stage).collect::<BTreeSet<_>>(),
        [Stage::Alone, Stage::Together].into()
    );
    for case in report.cases.iter().filter(|case| case.same_bits == SameBits::Everywhere) {
        assert!(case.checks.iter().any(|check| check.name == "golden digest"), "run ci/golden for {:?}", case.key());
    }
}

#[test]
fn a_fault_names_its_rank_and_its_replay_finds_it_again() {
    let rankproof = Rankproof::in_scratch();
    let finished =
        rankproof.launch(3, &format!("{SMALL} --inject bitflip@1 --label 'a b' --json run.json")).expect_status(5);
    let report = rankproof.report("run.json");
    let [suspect] = &report.suspects[..] else { panic!("{:?}", report.suspects) };
    assert_eq!((report.verdict, &suspect.ranks[..]), (Verdict::Wrong, &[1][..]));
    assert!(finished.stdout.contains(&format!("hosts to drain: {}\n", report.ranks[1].host)), "{finished:?}");

    rankproof.shell(&format!("{} --json again.json", suspect.replay)).expect_status(5);
    let again = rankproof.report("again.json");
    assert_eq!((again.cases.len(), &again.suspects), (1, &report.suspects));
}

#[test]
fn ranks_are_retested_for_speed_only_where_they_are_judged() {
    let rankproof = Rankproof::in_scratch();
    let retests = |flags: &str| {
        rankproof.run(&format!("{SMALL} --np 3 --inject slow@2 {flags} --json run.json")).expect_status(0);
        rankproof
            .report("run.json")
            .cases
            .iter()
            .flat_map(|case| &case.retest_seconds)
            .map(Vec::len)
            .collect::<Vec<_>>()
    };
    // No noise reaches this margin. The simulated fleet tests who is named.
    assert_eq!((retests(""), retests("--slow-margin 1e9")), (vec![], vec![3, 3]));
}

#[test]
fn the_host_can_be_given_another_name() {
    let rankproof = Rankproof::in_scratch();
    let list = rankproof
        .shell(&format!("RANKPROOF_HOST=gpu07 rankproof {SMALL} --np 2 --inject nan@1 --drain-list -"))
        .expect_status(5)
        .stdout;
    assert!(list.starts_with("gpu07\tsparse/spmv/csr on cpu: halo sent") && list.lines().count() == 1, "{list}");
}

#[test]
fn a_stale_message_names_its_link_and_a_third_rank_tells_which_end() {
    let rankproof = Rankproof::in_scratch();
    let accused = |cases: &str| {
        rankproof.run(&format!("links --backend cpu --np 4 --inject stale@3 --json run.json {cases}")).expect_status(5);
        Vec::from_iter(rankproof.report("run.json").suspects.into_iter().map(|suspect| suspect.ranks))
    };
    assert_eq!(accused("--case links/ranks/bandwidth"), [[0, 3]]);
    assert_eq!(accused(""), [[3]]);
}

#[test]
fn a_burn_repeats_without_growing_its_report() {
    let rankproof = Rankproof::in_scratch();
    rankproof.run("run --level burn --duration 1s --only links --backend cpu --np 2 --json run.json").expect_status(0);
    let report = rankproof.report("run.json");
    assert_eq!(report.cases.iter().map(|case| case.key()).collect::<BTreeSet<_>>().len(), report.cases.len());
    assert_eq!(report.cases.last().unwrap().id, "burn/dgemm");

    rankproof
        .run("run --level burn --duration 1s --only links --backend cpu --inject bitflip@0 --json run.json")
        .expect_status(5);
    let failure = rankproof.report("run.json").cases.pop().unwrap().failures.remove(0);
    assert_eq!((failure.count, failure.worker.as_deref()), (1, Some("the product into buffer 8 of 16")));
}

fn assert_selftest_catches_everything(backends: &str) {
    let rankproof = Rankproof::in_scratch();
    let finished = rankproof.run(&format!("selftest --backend {backends} --json run.json")).expect_status(0);
    println!("{}", finished.stdout);
    let report = rankproof.report("run.json");
    let caught = |kind: &str| report.cases.iter().any(|case| case.id.ends_with(kind) && case.status == Status::Pass);
    assert!(
        ["bitflip", "nan", "stale", "f32", "slow", "hang", "crash", "smallest-error", "drift-at-quick"]
            .into_iter()
            .all(caught)
    );
    assert!(report.hosts.values().all(|&status| status == HostStatus::Passed));
}

#[test]
fn selftest_catches_every_fault() {
    assert_selftest_catches_everything("cpu");
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_selftest_catches_every_fault() {
    assert_selftest_catches_everything("cuda,vendor");
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_is_found_by_its_uuid_and_seen_to_be_shared() {
    let rankproof = Rankproof::in_scratch();
    let doctor = rankproof.run("doctor").expect_status(0).stdout;
    let uuid = &doctor[doctor.find("GPU-").unwrap()..][..40];
    let mut command = rankproof.command("links --np 2 --expect-gpus 1 --json run.json");
    rankproof_validation::Finished::from(command.env("CUDA_VISIBLE_DEVICES", uuid).output().unwrap()).expect_status(0);
    assert!(rankproof.report("run.json").ranks.iter().all(|rank| rank.shares_gpu && rank.gpus[0].uuid == uuid));
}
