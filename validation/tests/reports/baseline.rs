//! `run --baseline`, against real reports whose times are replaced, so that no test depends on the clock.

use rankproof_report::{Case, Estimate, HostStatus, Report, Seconds, Status};
use rankproof_validation::Rankproof;

use crate::store;

const RUN: &str = "run --backend cpu --case triples/energy@together";

/// In a scratch folder with `base.json`, a passing report whose one case takes `seconds` and is changed by `change`.
fn with_base(seconds: f64, change: impl FnOnce(&mut Case)) -> Rankproof {
    let rankproof = Rankproof::in_scratch();
    rankproof.run(&format!("{RUN} --json base.json")).expect_status(0);
    let mut base = rankproof.report("base.json");
    (base.cases[0].seconds, base.cases[0].rank_seconds) =
        (Some(Seconds::of(vec![seconds; 3])), vec![Estimate::of(&[seconds])]);
    change(&mut base.cases[0]);
    store(&rankproof, "base.json", &base);
    rankproof
}

fn gated(rankproof: &Rankproof, flags: &str, status: i32) -> Report {
    rankproof.run(&format!("{RUN} --baseline base.json --json run.json {flags}")).expect_status(status);
    rankproof.run("report run.json").expect_status(status);
    rankproof.report("run.json")
}

#[test]
fn a_slower_case_is_retested_before_it_is_named() {
    let rankproof = with_base(1e-6, |_| {});
    let slow = gated(&rankproof, "", 4);
    assert_eq!((slow.cases[0].status, slow.cases[0].retest_seconds.len()), (Status::Slow, 3));
    assert!(slow.suspects[0].replay.contains("--baseline base.json"), "{:?}", slow.suspects);
    gated(&rankproof, "--bits-only", 0);

    assert!(gated(&with_base(1e3, |_| {}), "", 0).cases[0].retest_seconds.is_empty());
}

#[test]
fn other_bits_fail_the_run_and_drain_no_host() {
    let wrong = gated(&with_base(1e3, |case| case.digest = Some("0".repeat(16))), "", 5);
    assert_eq!(Vec::from_iter(wrong.hosts.into_values()), [HostStatus::Untested]);
}

#[test]
fn a_baseline_that_does_not_fit_is_refused_before_anything_runs() {
    let rankproof = with_base(1.0, |_| {});
    rankproof.run(&format!("{RUN} --inject nan@0 --json failed.json")).expect_status(5);
    for (arguments, cause) in [
        (format!("{RUN} --baseline base.json --seed 2"), "the seed is 1"),
        (format!("{RUN} --baseline base.json --level standard"), "in the base and on"),
        (format!("{RUN} --baseline base.json failed.json"), "did not pass"),
        (format!("{RUN} --baseline absent.json"), "absent.json"),
        (format!("{RUN} --baseline base.json --json base.json"), "would replace the input"),
        (format!("{RUN} --bits-only"), "need --baseline"),
        ("run --backend cpu --only reduce --baseline base.json".into(), "no case in common"),
    ] {
        let refused = rankproof.run(&arguments).expect_status(2);
        assert!(refused.stderr.contains(cause) && refused.stdout.is_empty(), "{refused:?}");
    }
}
