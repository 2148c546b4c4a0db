use rankproof_report::hardware::{Part, Path, Signal};
use rankproof_report::{Report, Status};
use rankproof_validation::Rankproof;

fn run(arguments: &str, status: i32) -> Report {
    let rankproof = Rankproof::in_scratch();
    rankproof.run(&format!("{arguments} --json run.json")).expect_status(status);
    rankproof.report("run.json")
}

#[test]
fn every_level_starts_with_the_tests_that_name_a_part_and_ends_with_health() {
    for level in ["quick", "standard", "burn"] {
        let listed = Rankproof::in_scratch().run(&format!("run --list --level {level}")).expect_status(0).stdout;
        let ids: Vec<_> = listed.lines().map(|line| line.split('@').next().unwrap()).collect();
        assert_eq!(ids[..4], ["memory/patterns", "units/instructions", "units/cublas", "speed/nominal"]);
        assert_eq!(ids[ids.len() - 2..], ["stress/load", "health/counters"]);
    }
}

#[test]
fn a_test_of_gpus_cannot_be_asked_of_the_cpu() {
    for test in ["memory", "units", "stress", "health", "speed"] {
        let refused = Rankproof::in_scratch().run(&format!("run --backend cpu --only {test}")).expect_status(2);
        assert!(refused.stderr.contains(&format!("{test} has no case on cpu")), "{refused:?}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_memory_is_divided_among_the_ranks_that_share_it() {
    let report = run("run --only memory,units --np 3", 0);
    for coverage in &report.coverage {
        assert!((0.8..1.0).contains(&coverage.memory_share) && coverage.multiprocessors > 0, "{coverage:?}");
    }
    assert_eq!(report.coverage.len(), report.gpu_count());
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_faults_give_their_status_and_their_part() {
    let part = |arguments, status| run(arguments, status).suspects.remove(0).part.unwrap();
    assert!(matches!(part("run --np 1 --only memory --inject bitflip@0", 5), Part::Memory { .. }));
    assert_eq!(
        part("run --np 1 --only health --inject bitflip@0", 6),
        Part::Signal { signal: Signal::UncorrectableEcc }
    );
    assert_eq!(part("run --np 1 --only speed --inject slow@0", 4), Part::Path { path: Path::Memory });
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_selftest_plants_a_fault_in_each_test() {
    let report = run("selftest --only memory,units,stress,health", 0);
    for test in ["memory", "units", "stress", "health"] {
        let id = format!("selftest/{test}/bitflip");
        assert!(report.cases.iter().any(|case| case.id == id && case.status == Status::Pass), "{id}");
    }
}
