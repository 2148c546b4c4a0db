//! How the harness treats a workload's cases.

use anyhow::Result;
use rankproof_gpu::Stack;
use rankproof_harness::*;
use rankproof_numerics::{Comparison, Host};
use rankproof_report::{Report, Stage, Status};
use rankproof_validation::{Rankproof, on_ranks, write_npy};

#[test]
fn each_listed_case_runs_by_itself() {
    let rankproof = Rankproof::in_scratch();
    let list = rankproof.run("run --list --backend cpu --only sparse,links").expect_status(0).stdout;
    insta::assert_snapshot!(list);
    assert!(rankproof.run("run --list").expect_status(0).stdout.contains("\tvendor\n"));

    rankproof.run("run --backend cpu --only sparse,links --np 2 --repeat 1 --json run.json").expect_status(0);
    let ran = |report: Report| -> Vec<String> {
        report.cases.iter().map(|case| format!("{}\t{}", case.name().selectors()[2], case.backend)).collect()
    };
    assert_eq!(ran(rankproof.report("run.json")), Vec::from_iter(list.lines()));
    rankproof
        .run("run --backend cpu --case sparse/spmv/coo@together:powerlaw:65537 --case device/copy --json run.json")
        .expect_status(0);
    assert_eq!(
        ran(rankproof.report("run.json")),
        ["device/copy@alone:4194304 bytes\tcpu", "sparse/spmv/coo@together:powerlaw:65537\tcpu"]
    );
}

#[test]
fn a_result_that_is_all_nan_says_that_it_proves_little() {
    let rankproof = Rankproof::in_scratch();
    for (value, is_noted) in [(f64::NAN, true), (1.0, false)] {
        write_npy(&rankproof.path("x.npy"), &[1, 1, 2], &[value, 2.0]);
        let finished = rankproof.run("reduce --input x.npy --backend cpu --np 2 --repeat 1").expect_status(0);
        assert_eq!(finished.stdout.contains("all NaN, as the reference's is, which proves little"), is_noted);
    }
}

/// One case, which ranks from this one on cannot compute, and whose values may have had another digest.
struct Mock {
    first_to_refuse: usize,
    saw_mismatch: bool,
}

impl Workload for Mock {
    fn cases(&self, _: &[Backend]) -> Vec<Case> {
        vec![Case::new("mock/one", Backend::Cpu, "a value")]
    }

    fn load<'a>(&'a self, placement: &'a Placement) -> Result<Box<dyn Problem + 'a>> {
        Ok(Box::new(|_: &Case, _| -> Result<Box<dyn Trial>> {
            anyhow::ensure!(placement.group.rank() < self.first_to_refuse, Unsupported("it does not fit".into()));
            Ok(Box::new(Mock { ..*self }))
        }))
    }
}

impl Trial for Mock {
    fn reset(&mut self) -> Result<()> {
        Ok(())
    }

    fn execute(&mut self, _: &mut Fault) -> Result<()> {
        Ok(())
    }

    fn observe(&mut self, evidence: &mut Evidence) -> Result<()> {
        evidence.own("x", &Host, &[1.0], 0, |values| Comparison::same_bits(values, |_| 1.0))?;
        if self.saw_mismatch {
            evidence.reject_last_step();
        }
        Ok(())
    }

    fn work(&self) -> Work {
        Work::default()
    }
}

#[test]
fn unsupported_on_one_rank_is_an_error_and_a_mismatch_once_seen_is_wrong() {
    on_ranks(&[Backend::Cpu], |job| {
        job.on_counts(&[3], |placement| {
            let status = |first_to_refuse, saw_mismatch| {
                let (ranks, mut ignore) = (machine::describe_ranks(placement, &Stack::inspect(&[])).unwrap(), |_| ());
                let mut runner = Runner::new(placement, ranks, Settings::default(), &mut ignore);
                let ran = runner
                    .run(&Plan::new(&[Backend::Cpu]).then(Stage::Together, Mock { first_to_refuse, saw_mismatch }));
                let status =
                    placement.group.broadcast(0, Some(runner.into_report().cases.first().map(|case| case.status)));
                ran.map(|_| status.unwrap()).map_err(|error| format!("{error:#}"))
            };
            assert!(status(2, false).unwrap_err().ends_with("only some ranks cannot compute it: it does not fit"));
            assert_eq!(
                [status(0, false), status(3, false), status(3, true)],
                [Status::Unsupported, Status::Pass, Status::Wrong].map(Ok)
            );
        });
    });
}
