//! The tests of one GPU's hardware: on a simulated GPU with known faults, and on a real one.

mod memory;
mod products;
mod simulated;
mod stress;
mod units;

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_compiles_the_kernels() {
    rankproof_validation::assert_compile(&rankproof_hardware::SOURCES);
}
