//! `rankproof transform` from the outside.

use rankproof_report::Backend;
use rankproof_validation::{Rankproof, read_npy, write_npy};

const OPERANDS: &str = "--input batch.npy --left L.npy --right R.npy --weights d.npy";

fn with_operands() -> Rankproof {
    let rankproof = Rankproof::in_scratch();
    write_npy(&rankproof.path("batch.npy"), &[2, 1, 2], &[1.0, 2.0, 3.0, -4.0]);
    write_npy(&rankproof.path("L.npy"), &[2, 1], &[1.0, -0.5]);
    write_npy(&rankproof.path("R.npy"), &[2, 1], &[5.0, 6.0]);
    write_npy(&rankproof.path("d.npy"), &[2, 1], &[2.0, -1.0]);
    rankproof
}

fn output(rankproof: &Rankproof, arguments: &str) -> (Vec<u64>, Vec<f64>) {
    rankproof.run(&format!("transform {arguments} --output out.npy --repeat 1")).expect_status(0);
    read_npy(&rankproof.path("out.npy"))
}

#[test]
fn the_output_holds_the_first_op_on_more_ranks_than_items() {
    let rankproof = with_operands();
    let output = |ops| output(&rankproof, &format!("{OPERANDS} {ops} --backend cpu --np 3"));
    assert_eq!(output(""), (vec![2, 1, 1], vec![17.0, -9.0]));
    assert_eq!(output("--op left-right,gram"), (vec![2, 2, 1], vec![17.0, -8.5, -9.0, 4.5]));
    assert_eq!(output("--op gram,left-right"), (vec![2, 2], vec![-7.0, 16.0, 16.0, -8.0]));
}

#[test]
fn bad_input_is_refused_with_both_shapes() {
    let rankproof = with_operands();
    write_npy(&rankproof.path("empty.npy"), &[0, 3, 2], &[]);
    let arguments = [
        "--shape 2x3x4 --right R.npy",
        "--shape 2x3x2 --left L.npy",
        "--shape 3x1x2 --weights d.npy",
        "--input R.npy",
        "--right batch.npy",
        "--input batch.npy --op right --weights d.npy",
        "--shape 2x0x4",
        "--shape 0x3x2",
        "--input empty.npy --op gram",
        "--shape 9999999x9999999x9999999",
    ];
    let refusal = |arguments| rankproof.run(&format!("transform {arguments} --backend cpu")).expect_status(2).stderr;
    insta::assert_snapshot!(arguments.map(refusal).concat());
}

#[test]
fn operands_whose_sums_could_overflow_are_refused_on_every_rank() {
    let rankproof = Rankproof::in_scratch();
    write_npy(&rankproof.path("batch.npy"), &[2, 1, 2], &[1.0, 2.0, 1e200, -1e200]);
    write_npy(&rankproof.path("L.npy"), &[1, 1], &[1e200]);
    write_npy(&rankproof.path("R.npy"), &[2, 1], &[1e-200; 2]);
    let run = |arguments| rankproof.run(&format!("transform --input batch.npy {arguments} --backend cpu --np 3"));
    for arguments in ["", "--op left-right --left L.npy --right R.npy"] {
        assert!(run(arguments).expect_status(2).stderr.contains("could overflow, with elements up to 1e200"));
    }
    run("--op right").expect_status(0);
}

#[test]
fn a_wrong_item_names_its_worker_and_is_not_written() {
    let rankproof = with_operands();
    let mut command =
        rankproof.command("transform --shape 7x4x5 --backend cpu --inject bitflip@0 --output out.npy --json run.json");
    assert_eq!(command.env("RAYON_NUM_THREADS", "3").output().unwrap().status.code(), Some(5));
    let case = &rankproof.report("run.json").cases[0];
    assert_eq!(case.failures[0].worker.as_deref(), Some("cpu 1"));
    assert!(case.counts.values().eq(&[3, 2, 2]) && !rankproof.path("out.npy").exists());
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_workers_can_be_several_and_hybrid() {
    let rankproof = with_operands();
    let arguments = format!("{OPERANDS} --op gram,left-right --hybrid --gpus-per-rank 2 --json run.json");
    assert_eq!(output(&rankproof, &arguments).1, [-7.0, 16.0, 16.0, -8.0]);
    assert_eq!(rankproof.report("run.json").cases[0].backend, Backend::Cuda);
}
