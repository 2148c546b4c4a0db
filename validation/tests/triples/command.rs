//! `rankproof triples` from the outside.

use approx::assert_abs_diff_eq;
use ndarray::{Axis, Slice};
use rankproof_triples::Tensor;
use rankproof_validation::Rankproof;

use crate::water::{PYSCF_ENERGY, TOLERANCE, Water};

fn with_water(change: impl FnOnce(&mut Water)) -> Rankproof {
    let (rankproof, mut water) = (Rankproof::in_scratch(), Water::load());
    change(&mut water);
    water.save(&rankproof.path("water"));
    rankproof
}

fn assert_gives_pyscfs_energy(rankproof: &Rankproof, arguments: &str, backends: usize) {
    let finished = rankproof.run(&format!("triples --input water --json run.json {arguments}")).expect_status(0);
    assert!(finished.stdout.contains("E(T) = -0.003058707400"), "{finished:?}");
    let cases = rankproof.report("run.json").cases;
    assert_eq!(cases.len(), backends);
    for case in cases {
        assert_eq!(case.id, "triples/energy");
        assert_abs_diff_eq!(case.value.unwrap().0, PYSCF_ENERGY, epsilon = TOLERANCE);
    }
}

#[test]
fn an_archive_takes_the_place_of_the_folder() {
    let rankproof = with_water(|_| {});
    let mut archive = tar::Builder::new(Vec::new());
    archive.append_dir_all("molecule", rankproof.path("water")).unwrap();
    std::fs::remove_dir_all(rankproof.path("water")).unwrap();
    rankproof.write("water", archive.into_inner().unwrap());
    assert_gives_pyscfs_energy(&rankproof, "--backend cpu --np 2", 1);
    let whole = rankproof.report("run.json").input_files;
    rankproof.run("triples --input water/molecule --backend cpu --json run.json").expect_status(0);
    assert_eq!(rankproof.report("run.json").input_files[0].digest, whole[0].digest);
}

#[test]
fn water_gives_pyscfs_energy_despite_a_slight_asymmetry() {
    let rankproof = with_water(|water| water.tensor(Tensor::T2)[[2, 3, 1, 4]] += 1e-12);
    assert_gives_pyscfs_energy(&rankproof, "--backend cpu --np 3", 1);
    rankproof.run("triples --input water --backend cpu --inject nan@0").expect_status(5);
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_water_gives_pyscfs_energy_on_every_backend() {
    assert_gives_pyscfs_energy(&with_water(|_| {}), "--backend cuda,vendor,cpu --np 3", 3);
}

#[test]
fn bad_input_is_refused_with_its_file() {
    let refusal = |rankproof: Rankproof, arguments: &str| {
        rankproof.launch(2, &format!("triples {arguments} --backend cpu")).expect_status(2).own_errors()
    };
    let changes: [fn(&mut Water); 7] = [
        |water| water.tensor(Tensor::T1).slice_axis_inplace(Axis(1), Slice::from(..4)),
        |water| water.tensor(Tensor::VHhhp)[[4, 0, 2, 7]] = f64::NAN,
        |water| water.tensor(Tensor::T2)[[17, 3, 1, 4]] += 1e-10,
        |water| water.tensor(Tensor::VPphh)[[2, 2, 0, 1]] += 0.5,
        |water| water.tensor(Tensor::EpsOcc)[[4]] = 0.25,
        |water| water.tensor(Tensor::VPpph)[[1, 2, 3, 4]] = -1e200,
        |water| {
            water.tensor(Tensor::EpsOcc).fill(1.0);
            water.tensor(Tensor::EpsVir).fill(1.0 + 2f64.powi(-48));
        },
    ];
    let missing = with_water(|_| {});
    std::fs::remove_file(missing.path("water/v_ppph.npy")).unwrap();
    let folders = changes.map(with_water).into_iter().chain([missing]).map(|folder| refusal(folder, "--input water"));
    let sizes = ["--no 0", "--no 2 --nv 20000"].map(|sizes| refusal(Rankproof::in_scratch(), sizes));
    insta::assert_snapshot!(folders.chain(sizes).collect::<String>());
}

#[test]
fn products_that_underflow_are_no_fault() {
    let rankproof = with_water(|water| {
        for (tensor, factor) in
            [(Tensor::T2, 1e-158), (Tensor::T1, 1e-158), (Tensor::EpsOcc, 1e-9), (Tensor::EpsVir, 1e-9)]
        {
            water.tensor(tensor).mapv_inplace(|value| value * factor);
        }
    });
    rankproof.run("triples --input water --backend cpu").expect_status(0);
}

#[test]
fn the_benchmark_reports_rates_and_the_copies_apart() {
    let rankproof = Rankproof::in_scratch();
    rankproof.run("triples --no 3 --its 100 --barrier --backend cpu --np 2 --json run.json").expect_status(0);
    let cases = rankproof.report("run.json").cases;
    let flops = |terms: u64| 100 * 12 * 27 * terms;
    assert_eq!(
        cases.iter().map(|case| (&case.id[..], case.flops)).collect::<Vec<_>>(),
        [("triples/holes", 3), ("triples/particles", 30), ("triples/dgemm", 33), ("triples/energy", 33)]
            .map(|(id, terms)| (id, flops(terms)))
    );
    for case in &cases {
        assert!(case.phase_seconds["copy"] > 0.0 && case.counts["bytes copied"] > 0, "{case:?}");
        assert!(case.note.as_ref().unwrap().contains("TFlop/s in total, per rank"), "{case:?}");
    }

    rankproof.run("triples --no 3 --its 100 --barrier false --backend cpu --json run.json").expect_status(0);
    let energy = rankproof.report("run.json").cases.pop().unwrap();
    assert_eq!((energy.value, energy.phase_seconds.len()), (cases[3].value, 0));
}
