//! The triples workload, as a library and as a command.

mod command;
mod library;
mod suite;
mod water;

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_compiles_every_kernel() {
    rankproof_validation::assert_compile(&rankproof_triples::sources());
}
