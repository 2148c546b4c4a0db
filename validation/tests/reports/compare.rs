use rankproof_report::*;
use rankproof_validation::Rankproof;
use rankproof_verdict::compare;

use crate::{AWKWARD, failing, interrupt, passing, store};

fn verdict_after(change: impl FnOnce(&mut Report)) -> Verdict {
    let mut new = passing(1, 4);
    change(&mut new);
    compare(&passing(1, 4), &new, 0.1).unwrap().verdict
}

fn slow_down(case: &mut Case, factors: [f64; 3]) {
    case.seconds = Some(Seconds::of(factors.map(|factor| factor * case.median_seconds().unwrap()).into()));
}

fn upgrade(report: &mut Report) {
    report.stack.insert("driver".into(), "590.2".into());
}

#[test]
fn only_a_sure_slowdown_past_the_threshold_counts() {
    assert_eq!(verdict_after(|_| {}), Verdict::Pass);
    assert_eq!(verdict_after(|new| slow_down(&mut new.cases[1], [1.3; 3])), Verdict::Slow);
    assert_eq!(verdict_after(|new| slow_down(&mut new.cases[1], [1.08; 3])), Verdict::Pass);
    assert_eq!(verdict_after(|new| slow_down(&mut new.cases[1], [1.0, 1.3, 1.6])), Verdict::Pass);
}

#[test]
fn bits_may_change_only_as_far_as_they_were_not_promised() {
    let other_bits = |case: usize, upgraded: bool| {
        verdict_after(|new| {
            new.cases[case].digest = Some("00000000000000bb".into());
            if upgraded {
                upgrade(new);
            }
        })
    };
    let (for_one_stack, everywhere, never) = (1, 3, 4);
    assert_eq!([other_bits(for_one_stack, false), other_bits(for_one_stack, true)], [Verdict::Wrong, Verdict::Pass]);
    assert_eq!([other_bits(everywhere, true), other_bits(never, false)], [Verdict::Wrong, Verdict::Pass]);
}

#[test]
fn a_missing_case_or_a_failed_run_is_no_pass() {
    assert_eq!(verdict_after(|new| drop(new.cases.pop())), Verdict::Error);
    assert_eq!(verdict_after(interrupt), Verdict::Error);
    assert_eq!(compare(&failing(2), &failing(2), 0.1).unwrap().verdict, Verdict::Wrong);
    let mut base = passing(1, 2);
    interrupt(&mut base);
    assert_eq!(compare(&base, &passing(1, 2), 0.1).unwrap().verdict, Verdict::Error);
}

#[test]
fn a_gpu_is_followed_by_its_uuid_into_a_smaller_job() {
    let mut new = passing(2, 2);
    new.cases[0].rank_seconds[1] = Estimate::of(&[8e-4]);
    let comparison = compare(&passing(1, 8), &new, 0.1).unwrap();
    let slow: Vec<_> = comparison
        .changes
        .iter()
        .filter(|change| change.verdict == Verdict::Slow)
        .map(|change| &change.subject)
        .collect();
    assert_eq!(slow, ["device/copy on cuda, alone (1 GiB), GPU-2-1"]);
}

#[test]
fn text_markdown_and_refusals() {
    let (rankproof, mut new) = (Rankproof::in_scratch(), passing(1, 2));
    store(&rankproof, "base.json", &new);
    store(&rankproof, "seed.json", &Report { seed: 2, ..new.clone() });
    upgrade(&mut new);
    new.stack.insert("mpi".into(), AWKWARD.into());
    slow_down(&mut new.cases[1], [1.29, 1.3, 1.31]);
    (new.cases[1].digest, new.cases[3].digest, new.cases[3].value) = (None, None, Some(Number(1.25)));
    new.cases.pop();
    store(&rankproof, "new.json", &new);
    new.cases[1].input = "stencil7:64".into();
    store(&rankproof, "size.json", &new);

    let text = rankproof.run("compare base.json new.json --markdown out.md").expect_status(5).stdout;
    let refusals =
        ["seed", "size"].map(|name| rankproof.run(&format!("compare base.json {name}.json")).expect_status(2).stderr);
    insta::assert_snapshot!(
        [text, std::fs::read_to_string(rankproof.path("out.md")).unwrap(), refusals.concat()].join("\n")
    );
}
