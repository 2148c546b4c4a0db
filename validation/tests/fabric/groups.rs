use std::collections::BTreeSet;

use rankproof_report::{Case, SameBits, Verdict};
use rankproof_validation::Rankproof;

use crate::{blank_case, drained, job, judged_case, suspects};

#[test]
fn each_of_19_ranks_has_work_in_every_workload() {
    let rankproof = Rankproof::in_scratch();
    let workloads = ["poisson", "reduce", "sparse", "transform", "triples"];
    let listed = rankproof.run(&format!("run --backend cpu --list --only {}", workloads.join(","))).stdout;
    let names = listed.lines().filter_map(|line| line.split_once("@together"));
    let cases: String = names.map(|(id, _)| format!(" --case {id}@together")).collect();
    rankproof
        .run(&format!("run --backend cpu --np 19 --repeat 1 --inject bitflip@18 --json run.json{cases}"))
        .expect_status(5);

    let report = rankproof.report("run.json");
    assert_eq!(suspects(&report), [[18]]);
    let caught = report.cases.iter().filter(|case| !case.failures.is_empty());
    assert_eq!(caught.map(Case::workload).collect::<BTreeSet<_>>(), workloads.into());
    for case in report.checked_cases() {
        assert!(case.rank_count == 7 && case.failures.iter().all(|failure| failure.ranks == [18]), "{}", case.id);
        assert!(!case.note.as_ref().is_some_and(|note| note.contains("no work")), "{}: {:?}", case.id, case.note);
    }
}

#[test]
fn ranks_without_work_are_counted() {
    let rankproof = Rankproof::in_scratch();
    rankproof.run("transform --backend cpu --np 3 --shape 1x3x2 --json run.json").expect_status(0);
    assert!(rankproof.report("run.json").cases[0].note.as_ref().unwrap().contains("2 ranks had no work"));
}

#[test]
fn a_group_is_outvoted_only_by_several_others() {
    let voting = |parties: [std::ops::Range<usize>; 2]| {
        let ranks = job(parties[1].end.div_ceil(5), 5);
        let rank_digests = ["a", "b"].map(String::from).into_iter().zip(parties.map(Vec::from_iter)).collect();
        judged_case(&ranks, Case { rank_count: 5, same_bits: SameBits::RankCounts, rank_digests, ..blank_case() })
    };
    let (of_two, of_three) = (voting([0..5, 5..9]), voting([0..10, 10..14]));
    assert_eq!((of_two.verdict, drained(&of_two)), (Verdict::Wrong, vec![]));
    assert_eq!((of_three.verdict, drained(&of_three)), (Verdict::Wrong, vec!["n2"]));
}
