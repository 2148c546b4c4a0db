//! `rankproof reduce` from the outside.

use std::fs;

use rankproof_report::{Backend, Report};
use rankproof_validation::{Rankproof, write_npy};

fn with_fields() -> Rankproof {
    let rankproof = Rankproof::in_scratch();
    write_npy(&rankproof.path("x.npy"), &[1, 2, 2], &[1e100, 3.0, -1e100, 0.5]);
    write_npy(&rankproof.path("y.npy"), &[1, 2, 2], &[0.0, 4.0, 0.0, 12.0]);
    rankproof
}

fn value(report: &Report, id: &str) -> Option<f64> {
    Some(report.cases.iter().find(|case| case.id == id)?.value?.0)
}

#[test]
fn one_field_has_the_scalar_cases_and_three_have_all() {
    let rankproof = with_fields();
    rankproof.run("reduce --input x.npy --backend cpu --np 5 --repeat 2 --json run.json").expect_status(0);
    let report = rankproof.report("run.json");
    assert_eq!((report.cases.len(), value(&report, "reduce/scalar/sum")), (5, Some(3.5)));

    rankproof.run("reduce --input x.npy,y.npy,y.npy --backend cpu --json run.json").expect_status(0);
    let report = rankproof.report("run.json");
    assert_eq!((report.cases.len(), value(&report, "reduce/vector/min")), (11, Some(41f64.sqrt())));
    assert!(report.cases.iter().all(|case| case.seconds.as_ref().unwrap().samples.len() == 100));
}

fn check_results_past_the_range_of_squares(backend: &str) {
    let rankproof = Rankproof::in_scratch();
    // The last is where exp(f)² reaches the largest double.
    for size in [1e200, 1e-200, 400.0, f64::MAX.ln() / 2.0] {
        write_npy(&rankproof.path("x.npy"), &[2, 1, 1], &[size; 2]);
        let arguments = format!("reduce --input x.npy,x.npy,x.npy --backend {backend} --np 3 --repeat 1");
        rankproof.run(&format!("{arguments} --json run.json")).expect_status(0);
        let report = rankproof.report("run.json");
        assert_eq!(value(&report, "reduce/scalar/rms"), Some(size));
        approx::assert_ulps_eq!(value(&report, "reduce/scalar/rms-exp").unwrap(), size.exp());
    }
}

#[test]
fn results_past_the_range_of_squares_are_right_and_pass() {
    check_results_past_the_range_of_squares("cpu");
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_results_past_the_range_of_squares_are_right_and_pass() {
    check_results_past_the_range_of_squares("cuda");
}

#[test]
fn the_csv_grows_by_the_original_columns_and_a_label_stays_text() {
    let rankproof = with_fields();
    rankproof.run("reduce first --grid 4x5x6 --backend cpu --np 2 --repeat 3 --csv times.csv").expect_status(0);
    rankproof
        .run("reduce '=SUM(1,\"2\")' --input x.npy --backend cpu --csv times.csv --json run.json")
        .expect_status(0);
    rankproof.run("reduce wrong --input y.npy --backend cpu --csv times.csv --inject nan@0").expect_status(5);
    let rows = fs::read_to_string(rankproof.path("times.csv")).unwrap();
    let p90 = rankproof.report("run.json").cases[4].seconds.as_ref().unwrap().p90;
    approx::assert_abs_diff_eq!(
        rows.trim().rsplit(' ').next().unwrap().parse::<f64>().unwrap(),
        1e3 * p90,
        epsilon = 1e-6
    );
    insta::with_settings!({ filters => [(r"\d+\.\d{6}\n", "MILLISECONDS\n")] }, { insta::assert_snapshot!(rows) });
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let rankproof = with_fields();
    write_npy(&rankproof.path("other.npy"), &[2, 2, 1], &[0.5; 4]);
    write_npy(&rankproof.path("empty.npy"), &[2, 0, 1], &[]);
    write_npy(&rankproof.path("flat.npy"), &[4], &[0.5; 4]);
    rankproof.write("text.npy", "1 2 3 4 5 6 7 8 9\n");
    let arguments = [
        "--input x.npy,y.npy,other.npy",
        "--input x.npy,y.npy",
        "--input empty.npy",
        "--input flat.npy",
        "--input text.npy",
        "--grid 4x0x4",
        "--grid 4x4",
        "--grid 9999999x9999999x9999999",
        "--csv .",
    ];
    let refusal = |arguments| rankproof.run(&format!("reduce {arguments} --backend cpu")).expect_status(2).stderr;
    insta::assert_snapshot!(arguments.map(refusal).concat());
}

#[test]
fn a_grid_past_the_memory_is_an_error() {
    let finished = with_fields().run("reduce --grid 100000x100000x1000 --backend cpu").expect_status(3);
    assert!(finished.stderr.contains("out of host memory"), "{finished:?}");
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_is_the_default() {
    let rankproof = with_fields();
    rankproof.run("reduce --input x.npy --json run.json").expect_status(0);
    let report = rankproof.report("run.json");
    assert!(report.cases.iter().all(|case| case.backend == Backend::Cuda));
    assert_eq!(value(&report, "reduce/scalar/sum"), Some(3.5));
}
