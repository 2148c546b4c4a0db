use rankproof_report::*;
use rankproof_validation::Rankproof;

use crate::{failing, interrupt, passing, rendered, store};

#[test]
fn table() {
    insta::assert_snapshot!(
        [passing(1, 2), failing(5)].map(|report| rendered(|to| table::write(&report, to))).join("\n\n")
    );
}

#[test]
fn json() {
    let text = rendered(|to| json::write(&failing(1), to));
    assert_eq!(rendered(|to| json::write(&json::read(&text).unwrap(), to)), text);
    insta::assert_snapshot!(text.replace(r#"{"id""#, "\n{\"id\""));
}

#[test]
fn junit() {
    insta::assert_snapshot!(rendered(|to| junit::write(&failing(2), to)));
}

#[test]
fn prometheus() {
    insta::assert_snapshot!(rendered(|to| prometheus::write(&failing(2), to)));
}

#[test]
fn drain_list() {
    assert_eq!(rendered(|to| drain_list::write(&passing(1, 2), to)), "");
    insta::assert_snapshot!(rendered(|to| drain_list::write(&failing(5), to)));
}

#[test]
fn the_table_shows_the_bound_of_the_result_unless_an_earlier_step_failed() {
    let check = |name: &str, error, bound| Check { name: name.into(), error: Number(error), bound: Number(bound) };
    let mut case = passing(1, 1).cases.remove(1);
    case.checks = vec![check("G", 1e-15, 2e-15), check("potential", 1e-13, 1e-11), check("bad repeats", 0.0, 0.0)];
    assert_eq!(case.shown_check().unwrap().name, "potential");
    case.checks[0].error = Number(1.0);
    assert_eq!(case.shown_check().unwrap().name, "G");
}

#[test]
fn html() {
    let page = rendered(|to| html::write(&failing(2), to));
    assert!(!page.contains("<i>&") && !page.contains("http"));
    insta::assert_snapshot!(page.split_once("<body>").unwrap().1);
}

#[test]
fn every_format_and_the_status_agree_on_every_verdict() {
    let [mut slow, mut unhealthy, mut unfinished] = [(); 3].map(|()| passing(1, 2));
    slow.cases[0].rank_seconds[1] = Estimate::of(&[8e-4]);
    unhealthy.cases[0].status = Status::Unhealthy;
    interrupt(&mut unfinished);
    let runs = [
        (passing(1, 2), "pass", 0, ""),
        (unfinished, "error", 3, "error"),
        (slow, "slow", 4, "failure"),
        (failing(2), "wrong", 5, "failure"),
        (unhealthy, "unhealthy", 6, "failure"),
    ];
    for (report, verdict, status, element) in runs {
        let rankproof = Rankproof::in_scratch();
        store(&rankproof, "run.json", &report);
        let finished =
            rankproof.run("report run.json --html a.html --junit a.xml --prometheus a.prom").expect_status(status);
        let [page, xml, metrics] =
            ["a.html", "a.xml", "a.prom"].map(|name| std::fs::read_to_string(rankproof.path(name)).unwrap());
        assert!(finished.stdout.lines().last().unwrap().starts_with(&verdict.to_uppercase()));
        assert!(page.contains(&format!("<h1 class=\"{verdict}\">{}", verdict.to_uppercase())));
        assert!(metrics.contains(&format!("verdict=\"{verdict}\"}} 1\n")));
        assert_eq!(
            ["error", "failure"].map(|kind| xml.contains(&format!("<{kind} "))),
            ["error", "failure"].map(|kind| kind == element)
        );
    }
}

#[test]
fn the_table_of_4096_ranks_is_as_short_as_that_of_8() {
    let lines = |ranks| rendered(|to| table::write(&failing(ranks), to));
    assert_eq!(lines(4096).lines().count(), lines(8).lines().count());
    // A replay is as long as its hosts' and GPUs' names make it.
    let longest = |ranks, is_replay| {
        lines(ranks)
            .lines()
            .filter(|line| line.contains("replay:") == is_replay)
            .map(|line| line.chars().count())
            .max()
            .unwrap()
    };
    assert!(longest(4096, false) < 200 && longest(4096, true) <= longest(8, true) + "1024".len());
}

#[test]
fn a_damaged_or_newer_report_is_refused_with_the_cause() {
    let rankproof = Rankproof::in_scratch();
    rankproof.write("cut.json", &rendered(|to| json::write(&passing(1, 1), to))[..100]);
    rankproof.write("newer.json", r#"{"schema": 2, "verdict": {}}"#);
    rankproof.write("other.json", r#"{"name": "x"}"#);
    let refusal = |name| rankproof.run(&format!("report {name}")).expect_status(2).stderr;
    insta::assert_snapshot!(["cut.json", "newer.json", "other.json", "absent.json"].map(refusal).concat());
}

#[test]
fn the_published_schema_is_that_of_the_types() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/report.schema.json");
    if std::env::var_os("INSTA_UPDATE").is_some_and(|mode| mode == "always") {
        std::fs::write(path, json::schema()).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == json::schema(), "run this test with INSTA_UPDATE=always");
}
