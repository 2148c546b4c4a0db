//! The decision of `ci/bench-compare`, on stored estimates.

use std::process::Command;

use rankproof_validation::Finished;

/// The gate's verdict on benchmarks that took these nanoseconds in each round of each
/// revision, and those that it wants retested.
fn gate(benchmarks: &[(&str, &[f64], &[f64])]) -> (Finished, String) {
    let folder = tempfile::tempdir().unwrap();
    for (number, &(id, base, new)) in benchmarks.iter().enumerate() {
        for (revision, rounds) in [("base", base), ("new", new)] {
            for (round, time) in rounds.iter().enumerate() {
                let place = folder.path().join(format!("{revision}/{round}/group/{number}/new"));
                std::fs::create_dir_all(&place).unwrap();
                let estimates = serde_json::json!({ "median": { "point_estimate": time } });
                std::fs::write(place.join("estimates.json"), estimates.to_string()).unwrap();
                std::fs::write(place.join("benchmark.json"), serde_json::json!({ "full_id": id }).to_string()).unwrap();
            }
        }
    }
    let output = Command::new(env!("CARGO_BIN_EXE_bench-gate")).arg(folder.path()).arg("10").output().unwrap();
    (output.into(), std::fs::read_to_string(folder.path().join("retest")).unwrap_or_default())
}

#[test]
fn a_lasting_slowdown_fails_and_a_noisy_round_does_not() {
    let (finished, retest) = gate(&[
        ("noisy", &[1000.0; 4], &[1900.0, 1020.0, 990.0, 1010.0]),
        ("drifting", &[1000.0, 2000.0], &[1010.0, 2040.0]),
        ("slower", &[2000.0; 8], &[2600.0, 2650.0, 2500.0, 2600.0, 4000.0, 2550.0, 2600.0, 2700.0]),
        ("unsure", &[1000.0; 2], &[1300.0; 2]),
        ("added", &[], &[500.0]),
        ("removed", &[500.0], &[]),
    ]);
    assert_eq!(retest, "unsure\n");
    insta::assert_snapshot!(finished.expect_status(4).stdout);
}

#[test]
fn equal_revisions_pass_and_nothing_in_common_is_an_error() {
    gate(&[("same", &[1000.0], &[1000.0])]).0.expect_status(0);
    gate(&[("added", &[], &[500.0])]).0.expect_status(3);
}
