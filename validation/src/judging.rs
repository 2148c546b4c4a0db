use std::collections::BTreeMap;

use rankproof_gpu::Stack;
use rankproof_harness::{FaultKind, Injection, Output, Placement, Plan, Runner, SameBits, Settings, Workload, machine};
use rankproof_report::{Report, Stage, Verdict};

use crate::Job;
use crate::job::BACKENDS;

/// Runs `workload` as the command does, on the job's backends. Only rank 0's report has the cases. Collective.
pub fn judge(placement: &Placement, workload: &dyn Workload, injection: Option<Injection>) -> (Report, Option<Output>) {
    let plan = Plan::new(BACKENDS.get().expect("this is a rank of a job")).then(Stage::Together, workload);
    let ranks = machine::describe_ranks(placement, &Stack::inspect(&[])).unwrap();
    let mut ignore = |_| ();
    let mut runner = Runner::new(placement, ranks, Settings { injection, ..Settings::default() }, &mut ignore);
    let output = runner.run(&plan).unwrap();
    (runner.into_report(), output)
}

/// `workload` passes on each of these rank counts, and every result keeps the bits that it promises.
pub fn assert_right_with_promised_bits(job: &Job, counts: &[usize], workload: &dyn Workload) {
    let reports = job.on_counts(counts, |placement| judge(placement, workload, None).0);
    let mut digests = BTreeMap::new();
    for report in reports.iter().filter(|_| job.world.group.is_root()) {
        let reasons: Vec<_> =
            report.checked_cases().filter_map(|case| Some((&case.id, case.backend, case.reason.as_ref()?))).collect();
        assert_eq!(report.verdict, Verdict::Pass, "on {} ranks: {reasons:#?}", report.ranks.len());
        for case in report.checked_cases().filter(|case| case.same_bits >= SameBits::RankCounts) {
            let backend = (case.same_bits == SameBits::RankCounts).then_some(case.backend);
            let first = digests.entry((&case.id, &case.input, backend)).or_insert(&case.digest);
            assert_eq!(*first, &case.digest, "{} on {} and {} ranks", case.id, case.backend, report.ranks.len());
        }
    }
}

/// On three ranks, a fault on any of them makes every case of `workload` wrong, and only that rank a
/// suspect. Every rank must have a share of each case.
pub fn assert_faults_are_located(job: &Job, workload: &dyn Workload) {
    let faults = [(FaultKind::Bitflip, 0), (FaultKind::Bitflip, 2), (FaultKind::Nan, 1)];
    for (kind, rank) in faults {
        let runs = job.on_counts(&[3], |placement| judge(placement, workload, Some(Injection::new(kind, rank))));
        for (report, output) in runs.iter().filter(|_| job.world.group.is_root()) {
            assert_eq!((report.verdict, output), (Verdict::Wrong, &None), "{kind}@{rank}");
            for case in report.checked_cases() {
                let accused: Vec<_> = case.failures.iter().map(|failure| &failure.ranks).collect();
                assert_eq!(accused, [&[rank]], "{kind}@{rank} in {} on {}: {:?}", case.id, case.backend, case.reason);
            }
        }
    }
}
