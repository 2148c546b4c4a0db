//! The cases as the command judges them.

use rankproof_harness::{Backend, FaultKind, Injection, Placement, Size};
use rankproof_report::Verdict;
use rankproof_transform::cases::{Transform, suite};
use rankproof_transform::{Gram, Workers};
use rankproof_validation::{
    Job, assert_faults_are_located, assert_right_with_promised_bits, assert_small_lasting_errors_are_caught, judge,
    on_ranks,
};

fn check_results_and_blame(job: &Job) {
    let (plain, hybrid) = (Transform::generated, |shape| Transform { hybrid: true, ..Transform::generated(shape) });
    assert_right_with_promised_bits(job, &[1, 3, 8], &plain([7, 13, 37]));
    assert_right_with_promised_bits(job, &[1, 3, 8], &hybrid([41, 33, 5]));
    assert_right_with_promised_bits(job, &[3], &plain([1, 2, 3]));
    assert_faults_are_located(job, &plain([7, 5, 9]));
    assert_faults_are_located(job, &hybrid([7, 5, 9]));
}

#[test]
fn cases_are_right_and_locate_faults() {
    on_ranks(&[Backend::Cpu], check_results_and_blame);
}

#[test]
fn large_cases_are_checked_through_projections() {
    on_ranks(&[Backend::Cpu], |job| assert_right_with_promised_bits(job, &[2], &Transform::generated([6, 720, 1100])));
}

#[test]
fn a_rank_that_cannot_give_its_sum_strands_nobody() {
    on_ranks(&[Backend::Cpu], |job| {
        let group = &job.world.group;
        let mut s = vec![0.0; if group.rank() == 2 { 3 } else { 4 }];
        let error = Gram::new(Workers::Cpu, [1, 2]).unwrap().sum(group, &mut s).unwrap_err();
        assert!(error.to_string().contains("the length of S is 3"), "{error}");
    });
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_cases_are_right_and_locate_faults() {
    on_ranks(&[Backend::Cuda, Backend::Vendor], |job| {
        check_results_and_blame(job);
        job.on_counts(&[1], |placement| {
            let devices = vec![placement.device().clone(), placement.device().fork().unwrap()];
            let placement = Placement { devices, ..placement.clone() };
            let pinned = Transform::generated([9, 30, 40]).in_pinned_memory();
            let report = judge(&placement, &pinned, None).0;
            assert_eq!(report.verdict, Verdict::Pass);
            assert!(report.cases.iter().all(|case| case.counts.values().eq(&[5, 4])));

            // The fault is in the middle item, which is the first worker's last.
            let report = judge(&placement, &pinned, Some(Injection::new(FaultKind::Nan, 0))).0;
            assert_eq!(report.cases[0].failures[0].worker.as_deref(), Some("gpu 0"));
        });
    });
}

fn check_sensitivity(job: &Job) {
    assert_small_lasting_errors_are_caught(job, [Size::Small, Size::Quick].into_iter().flat_map(suite));
    // As large as this, results are checked through projections.
    assert_small_lasting_errors_are_caught(job, [Box::new(Transform::generated([42, 222, 546])) as _]);
}

#[test]
fn small_lasting_errors_are_caught() {
    on_ranks(&[Backend::Cpu], check_sensitivity);
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_small_lasting_errors_are_caught() {
    on_ranks(&[Backend::Cuda, Backend::Vendor], check_sensitivity);
}
