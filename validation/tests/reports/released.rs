//! Reports that a released rankproof wrote.

use rankproof_report::*;
use rankproof_validation::Rankproof;
use serde_json::Value;

use crate::{rendered, store};

const WRONG: &str = include_str!("../../data/reports/schema-1.json");
/// `rankproof run --backend cpu --np 2 --only reduce,poisson --repeat 3` at commit 012644b.
const PASSING: &str = include_str!("../../data/reports/schema-1-pass.json");

#[test]
fn a_stored_report_of_schema_1_opens_whole() {
    for (stored, status) in [(WRONG, 5), (PASSING, 0)] {
        let original: Value = serde_json::from_str(stored).unwrap();
        let again = rendered(|to| json::write(&json::read(stored).unwrap(), to));
        assert_eq!(serde_json::from_str::<Value>(&again).unwrap(), original);

        let rankproof = Rankproof::in_scratch();
        rankproof.write("old.json", stored);
        let mut judged: Value =
            serde_json::from_str(&rankproof.run("report old.json --json -").expect_status(status).stdout).unwrap();
        assert_eq!(judged.as_object_mut().unwrap().remove("reasons").is_some(), status != 0);
        assert_eq!(judged, original);
    }
}

#[test]
fn a_passing_one_serves_as_a_baseline() {
    let rankproof = Rankproof::in_scratch();
    rankproof.write("base.json", PASSING);
    rankproof.run("run --backend cpu --np 2 --only reduce,poisson --repeat 3 --json new.json").expect_status(0);
    // The base is from another machine, whose times say nothing here.
    let compared = rankproof.run("compare base.json new.json --threshold 1e9").expect_status(0).stdout;
    assert!(compared.ends_with("PASS: nothing got worse in 30 cases\n"), "{compared}");

    let mut changed = rankproof.report("new.json");
    changed.cases.iter_mut().find(|case| case.id == "reduce/all").unwrap().digest = Some("0".repeat(16));
    store(&rankproof, "changed.json", &changed);
    rankproof.run("compare base.json changed.json --threshold 1e9").expect_status(5);
}

#[test]
fn one_that_was_cut_off_after_a_wrong_value_drains_its_host() {
    let mut cut_off = json::read(WRONG).unwrap();
    (cut_off.verdict, cut_off.error) = (Verdict::Error, Some("the run did not finish".into()));
    cut_off.hosts.insert("vm".into(), HostStatus::Untested);
    let rankproof = Rankproof::in_scratch();
    store(&rankproof, "old.json", &cut_off);
    assert!(
        rankproof
            .run("report old.json --drain-list -")
            .expect_status(5)
            .stdout
            .starts_with("vm\tsparse/spmv/csr on cpu")
    );
}
