use rankproof_harness::{FaultKind, Injection, Workload};

use crate::{Job, judge};

/// On one rank, every case of `workloads` passes, and fails if one value of its result is too large by
/// 2⁻³⁶ in every execution.
pub fn assert_small_lasting_errors_are_caught(job: &Job, workloads: impl IntoIterator<Item = Box<dyn Workload>>) {
    let lasting_error = Injection::new(FaultKind::RelativeError(-36), 0);
    for workload in workloads {
        job.on_counts(&[1], |placement| {
            for injection in [None, Some(lasting_error)] {
                let report = judge(placement, &*workload, injection).0;
                assert!(report.checked_cases().next().is_some());
                for case in report.checked_cases() {
                    let (title, checks) = (case.title(), &case.checks);
                    assert_eq!(case.failures.is_empty(), injection.is_none(), "{title} with {injection:?}: {checks:?}");
                }
            }
        });
    }
}
