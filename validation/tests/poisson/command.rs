//! `rankproof poisson` from the outside.

use std::f64::consts::PI;

use rankproof_validation::{Rankproof, read_npy, write_npy};

/// A unit charge in the first cell of a 3×4×2 grid.
fn with_charge() -> Rankproof {
    let rankproof = Rankproof::in_scratch();
    let charge: Vec<f64> = (0..24).map(|cell| f64::from(cell == 0)).collect();
    write_npy(&rankproof.path("rho.npy"), &[3, 4, 2], &charge);
    rankproof
}

fn assert_output_is_greens_function(flags: &str) {
    let rankproof = with_charge();
    rankproof.run(&format!("poisson --input rho.npy --spacing 0.3,0.7,1.9 --output phi.npy {flags}")).expect_status(0);
    let (shape, potential) = read_npy(&rankproof.path("phi.npy"));
    assert_eq!(shape, [3, 4, 2]);
    for (found, green) in [(potential[0], 2.524_355_869_74), (potential[23], 0.347_439_105_078_108_6)] {
        approx::assert_relative_eq!(found, green * 0.3 * 0.7 * 1.9 / (4.0 * PI), max_relative = 1e-12);
    }
}

fn assert_flipped_bit_is_reported_with_its_repeat(backend: &str, note: &str) {
    let rankproof = Rankproof::in_scratch();
    let flags = "--layout gathered --np 4 --rebuild-green --repeat 20 --inject bitflip@3 --json run.json";
    let finished = rankproof.run(&format!("poisson --backend {backend} {flags}")).expect_status(5);
    let case = &rankproof.report("run.json").cases[0];
    assert_eq!(
        (&*case.id, case.note.as_deref(), &case.failures[0].ranks[..]),
        ("poisson/rebuild", Some(note), &[3][..])
    );
    assert!(finished.stdout.contains(&format!("repeat {}", case.failures[0].repeat.unwrap())), "{finished:?}");
}

fn assert_huge_grid_is_refused(backend: &str, memory: &str) {
    let finished = Rankproof::in_scratch().run(&format!("poisson --grid 9000x9000x9000 --backend {backend}"));
    let stderr = finished.expect_status(3).stderr;
    assert!(
        [&format!("out of {memory} memory"), "needed", "free"].iter().all(|words| stderr.contains(words)),
        "{stderr}"
    );
}

#[test]
fn a_flat_grid_whose_check_would_not_fit_is_refused_before_it_is_solved() {
    let rankproof = Rankproof::in_scratch();
    let mut limited = std::process::Command::new("sh");
    limited.args(["-c", "ulimit -v 3000000 && exec \"$0\" poisson --grid 2500x1x2500 --backend cpu"]);
    let output =
        limited.arg(Rankproof::binary()).current_dir(rankproof.path("")).env("RAYON_NUM_THREADS", "2").output();
    let finished = rankproof_validation::Finished::from(output.unwrap()).expect_status(3);
    assert!(finished.stderr.contains("out of host memory"), "{finished:?}");
}

#[test]
fn the_output_holds_the_potential_in_both_layouts() {
    assert_output_is_greens_function("--backend cpu --np 4");
    assert_output_is_greens_function("--backend cpu --np 4 --layout gathered");
}

#[test]
fn a_flipped_bit_is_reported_with_its_repeat() {
    assert_flipped_bit_is_reported_with_its_repeat("cpu", "gathered on rank 0 by MPI: there is no GPU");
}

#[test]
fn a_grid_too_large_for_memory_is_refused() {
    assert_huge_grid_is_refused("cpu", "host");
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let rankproof = with_charge();
    write_npy(&rankproof.path("flat.npy"), &[1, 2], &[0.5, 1.5]);
    write_npy(&rankproof.path("empty.npy"), &[2, 0, 2], &[]);
    write_npy(&rankproof.path("nan.npy"), &[2, 1, 2], &[0.5, 1.5, 2.5, f64::NAN]);
    write_npy(&rankproof.path("huge.npy"), &[1, 1, 1], &[-1e300]);
    let refusals = [
        ("--input flat.npy", "flat.npy: the shape is [1, 2], but a charge needs three axes"),
        ("--input empty.npy", "empty.npy: an axis has 0 cells"),
        ("--input nan.npy", "nan.npy: the charge at [1, 0, 1] is NaN, but must be finite"),
        ("--input huge.npy", "huge.npy: the largest charge is 1e300, outside 1e-60 to 1e60"),
        ("--input rho.npy --spacing -1,1,1", "the spacing -1 is not positive"),
        ("--spacing 1,nan,1", "the spacing NaN is not positive"),
        ("--spacing 1,1,inf", "the spacing inf is outside 1e-30 to 1e30"),
        ("--grid 16x32", "expected three lengths"),
        ("--grid 1x1x2000000", "an axis has 2000000 cells, but needs 1 to 1048576"),
    ];
    for (flags, cause) in refusals {
        let stderr = rankproof.run(&format!("poisson {flags} --backend cpu --np 2")).expect_status(2).stderr;
        assert_eq!(stderr.matches(cause).count(), 1, "{stderr}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_command_solves_through_ipc_and_refuses_a_huge_grid() {
    let _shared = crate::GPU.read();
    assert_output_is_greens_function("--np 2");
    assert_flipped_bit_is_reported_with_its_repeat("cuda", "gathered on rank 0 through CUDA IPC");
    assert_huge_grid_is_refused("cuda", "device");
    assert_huge_grid_is_refused("vendor", "device");
}
