use std::os::unix::fs::PermissionsExt;

use rankproof_validation::Rankproof;

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_precompiles_for_all_users_and_refuses_an_unknown_gpu() {
    let rankproof = Rankproof::in_scratch();
    rankproof.run("precompile kernels --arch 7").expect_status(2);
    rankproof.run("precompile kernels --arch 75").expect_status(0);
    let files = std::fs::read_dir(rankproof.path("kernels")).unwrap();
    let modes: Vec<u32> = files.map(|file| file.unwrap().metadata().unwrap().permissions().mode() & 0o777).collect();
    assert!(modes.len() > 20 && modes.iter().all(|&mode| mode == 0o644), "{modes:?}");
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_a_run_with_precompiled_kernels_compiles_none() {
    let architecture = rankproof_gpu::Stack::inspect(&rankproof_gpu::Library::ALL).gpus[0].1;
    let script = format!(
        "rankproof precompile kernels --arch {architecture}
         RANKPROOF_CACHE=cache RANKPROOF_PRECOMPILED=kernels rankproof run --only sparse,reduce,triples,transform,poisson,units
         [ ! -e cache ]"
    );
    Rankproof::in_scratch().shell(&script).expect_status(0);
}
