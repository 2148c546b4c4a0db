//! The tests of one GPU's hardware: on a simulated GPU with known faults, and on a real one.

mod command;
mod health;
mod memory;
mod products;
mod simulated;
mod speed;
mod stress;
mod units;
mod verdicts;

use rankproof_gpu::Library;
use rankproof_hardware::SOURCES;
use rankproof_hardware::units::Program;

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_compiles_every_program_for_every_generation() {
    // NVRTC 13 has dropped Volta.
    let oldest = if Library::Nvrtc.version().unwrap().to_string().starts_with("12.") { 70 } else { 75 };
    for architecture in [70, 75, 80, 86, 89, 90, 100, 120].into_iter().filter(|&architecture| architecture >= oldest) {
        let compile = |source: rankproof_gpu::Source| {
            source.compile(architecture).unwrap_or_else(|error| panic!("sm_{architecture}: {error}"))
        };
        let cubins = String::from_utf8_lossy(&SOURCES.map(compile).concat()).into_owned();
        for program in Program::all(architecture, 0) {
            assert!(cubins.contains(&format!(".text.{}\0", program.kernel)), "sm_{architecture} lacks {program}");
        }
    }
}
