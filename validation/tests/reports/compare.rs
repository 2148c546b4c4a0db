use rankproof_numerics::Seeded;
use rankproof_report::comparison::{Comparison, Unjudged};
use rankproof_report::*;
use rankproof_validation::{Rankproof, write_npy};
use rankproof_verdict::Baseline;

use crate::{AWKWARD, failing, interrupt, passing, store, timed};

fn compare(base: &[Report], new: &[Report]) -> Comparison {
    Baseline::new(base.into(), Some(0.1)).unwrap().compare(new.into()).unwrap()
}

/// Makes each time of `case` so many times as long.
fn scale(case: &mut Case, factor: f64) {
    case.seconds =
        case.seconds.take().map(|seconds| Seconds::of(seconds.samples.iter().map(|time| time * factor).collect()));
    case.rank_seconds
        .iter_mut()
        .flatten()
        .for_each(|time| *time = <[f64; 3]>::from(*time).map(|end| end * factor).into());
}

/// One rank's run of a hundred cases of 2 ms, whose times are off by up to `noise` each.
fn noisy(backend: Backend, noise: f64, run: usize) -> Report {
    let case = |number| {
        let mut case = timed(&format!("work/{number}"), backend, Stage::Together, 1, 2e-3);
        scale(&mut case, 1.0 + noise * Seeded::new(1, "noise").child(run).uniform(number));
        Case { bytes_per_second: Some(2e12), ..case }
    };
    Report { cases: (0..100).map(case).collect(), ..passing(1, 1) }
}

fn verdict_after(change: impl FnOnce(&mut Report)) -> Verdict {
    let mut new = passing(1, 4);
    change(&mut new);
    compare(&[passing(1, 4)], &[new]).verdict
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
    assert_eq!(compare(&[failing(2)], &[failing(2)]).verdict, Verdict::Wrong);
    let mut base = passing(1, 2);
    interrupt(&mut base);
    assert_eq!(compare(&[base], &[passing(1, 2)]).verdict, Verdict::Error);
}

#[test]
fn a_gpu_is_followed_by_its_uuid_into_a_smaller_job() {
    let mut new = passing(2, 2);
    new.cases[0].rank_seconds[1] = Estimate::of(&[8e-4]);
    assert_eq!(
        slower(&compare(&[passing(1, 8)], &[new])),
        ["slower on GPU-2-1: 2.06× the baseline's time (1.92 to 2.21)"]
    );
}

fn slower(comparison: &Comparison) -> Vec<&str> {
    comparison.changes.iter().filter(|change| change.verdict == Verdict::Slow).map(|change| &*change.what).collect()
}

#[test]
fn a_gpu_of_another_runner_is_held_against_its_model() {
    let on_other_runner = |factor, model: &str| {
        let mut new = passing(7, 1);
        new.ranks[0].gpus[0].name = model.into();
        new.cases.iter_mut().for_each(|case| scale(case, factor));
        compare(&[passing(1, 1)], &[new])
    };
    assert_eq!(on_other_runner(1.12, "Model A").verdict, Verdict::Pass);
    assert_eq!(slower(&on_other_runner(3.0, "Model A")).len(), 4);
    assert_eq!(on_other_runner(3.0, "Model B").coverage.unjudged, [(Unjudged::OtherHardware, 4)].into());
}

#[test]
fn noise_between_runs_is_no_alarm_and_a_real_slowdown_is() {
    // The noise is what an idle GPU and a busy CPU have shown.
    for (backend, noise, slowdown, runs) in [(Backend::Cuda, 0.03, 1.15, 3), (Backend::Cpu, 0.3, 3.0, 1)] {
        let side = |first| Vec::from_iter((first..first + runs).map(|run| noisy(backend, noise, run)));
        for attempt in 0..20 {
            let (base, mut new) = (side(10 * attempt), side(10 * attempt + 5));
            assert_eq!(compare(&base, &new).verdict, Verdict::Pass);
            new.iter_mut().for_each(|report| scale(&mut report.cases[attempt], slowdown));
            assert_eq!(slower(&compare(&base, &new)).len(), 1, "{backend}");
        }
    }
}

#[test]
fn one_disturbed_run_of_three_is_no_alarm() {
    let [base, mut new] = [0, 5].map(|first| [0, 1, 2].map(|run| noisy(Backend::Cuda, 0.03, first + run)));
    new[1].cases.iter_mut().for_each(|case| scale(case, 5.0));
    assert_eq!(compare(&base, &new).verdict, Verdict::Pass);
}

#[test]
fn each_time_that_is_not_judged_has_its_reason() {
    let slowed = |change: fn(&mut Report)| {
        let mut base = passing(1, 1);
        base.cases = vec![base.cases.remove(1)];
        change(&mut base);
        let mut new = base.clone();
        scale(&mut new.cases[0], 1.5);
        let comparison = compare(&[base], &[new]);
        (comparison.verdict, comparison.coverage.unjudged.into_keys().next())
    };
    let unjudged = |why| (Verdict::Pass, Some(why));
    assert_eq!(slowed(|_| {}), (Verdict::Slow, None));
    assert_eq!(slowed(|run| run.cases[0].seconds = Some(Seconds::of(vec![1.0]))), unjudged(Unjudged::OneSample));
    assert_eq!(slowed(|run| scale(&mut run.cases[0], 0.1)), unjudged(Unjudged::TooShort));
    assert_eq!(slowed(|run| run.ceilings[0].per_second *= 10.0), unjudged(Unjudged::MeasuresHost));
    assert_eq!(slowed(|run| run.ranks[0].gpus[0].busy = true), unjudged(Unjudged::SharedGpu));
    let on_cpu = |run: &mut Report| run.cases[0] = timed("work", Backend::Cpu, Stage::Together, 1, 1.0);
    assert_eq!(slowed(on_cpu), unjudged(Unjudged::WithinNoise));
}

#[test]
fn several_reports_a_side_and_bits_only() {
    let (rankproof, mut slow) = (Rankproof::in_scratch(), passing(1, 1));
    store(&rankproof, "a.json", &slow);
    scale(&mut slow.cases[1], 2.0);
    store(&rankproof, "b.json", &slow);
    for (arguments, status) in [
        ("--base a.json a.json --new b.json b.json a.json", 4),
        ("--base a.json a.json --new b.json a.json a.json", 0),
        ("a.json b.json --bits-only", 0),
        ("a.json", 2),
        ("--base a.json", 2),
        ("a.json b.json --new b.json", 2),
    ] {
        rankproof.run(&format!("compare {arguments}")).expect_status(status);
    }
}

#[test]
fn inputs_are_told_apart_by_their_contents_and_not_their_names() {
    let rankproof = Rankproof::in_scratch();
    let run = |file: &str, report: &str| {
        rankproof.run(&format!("reduce --input {file} --backend cpu --repeat 1 --json {report}.json")).expect_status(0);
    };
    write_npy(&rankproof.path("rho.npy"), &[2, 2, 2], &[1.0; 8]);
    run("rho.npy", "first");
    rankproof.shell("gzip <rho.npy >copy.gz").expect_status(0);
    run("copy.gz", "copy");
    write_npy(&rankproof.path("rho.npy"), &[2, 2, 2], &[2.0; 8]);
    run("rho.npy", "other");
    rankproof.run("compare first.json copy.json").expect_status(0);
    assert!(rankproof.run("compare first.json other.json").expect_status(2).stderr.contains("rho.npy (digest"));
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
