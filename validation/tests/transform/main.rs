//! The transform workload, as a library and as a command.

mod command;
mod library;
mod suite;

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_compiles_every_kernel() {
    rankproof_validation::assert_compile(&rankproof_transform::SOURCES);
}
