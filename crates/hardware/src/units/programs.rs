//! The list of programs, with how long each runs.

use std::fmt;

use rankproof_numerics::Seeded;
use rankproof_report::hardware::{Precision, Unit};

use super::float::Float;
use super::scalar;
use super::tensor::Instruction;

/// One kernel, with one kind of operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Program {
    /// The unit that it tests.
    pub unit: Unit,
    /// The name of its kernel.
    pub kernel: &'static str,
    pub(super) work: Work,
    /// Each has new operands, so the reference's time grows with them.
    pub(super) steps: u32,
    /// How often all steps are run. Repeats find rare faults, and cost the CPU nothing.
    pub(super) repeats: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Work {
    Floats(Float),
    Integers,
    SpecialFunctions,
    Shuffles,
    SharedMemory {
        words: usize,
    },
    Atomics,
    /// Operands so short that nothing is rounded.
    ExactProducts(Instruction),
    /// Full mantissas and all exponents. How tensor cores round is not specified.
    RoundedProducts(Instruction),
}

impl Program {
    /// The programs for `sm_<architecture>`, where a block can have `shared_bytes`.
    ///
    /// A multiprocessor runs 32 warps, so each of its 32 lanes makes 32 · steps · repeats steps. With four `fma` in a
    /// step, that is 2²⁴ in f64 and in f32: a fault of one in a million is missed with a chance of e⁻¹⁶. Every other
    /// instruction runs at least 2¹⁶ times on each lane, and an atomic one 2¹³ times.
    pub fn all(architecture: u32, shared_bytes: usize) -> Vec<Self> {
        let program = |unit, kernel, work, steps, repeats| Self { unit, kernel, work, steps, repeats };
        let mut programs = vec![
            program(Unit::F64, "f64_arithmetic", Work::Floats(Float::F64), 4096, 32),
            program(Unit::F32, "f32_arithmetic", Work::Floats(Float::F32), 4096, 32),
            program(Unit::F16, "f16_arithmetic", Work::Floats(Float::F16), 512, 32),
            program(Unit::Int, "integers", Work::Integers, 512, 32),
            program(Unit::Sfu, "special_functions", Work::SpecialFunctions, 512, 32),
            program(
                Unit::Shared,
                "shared_memory",
                Work::SharedMemory { words: shared_bytes / size_of::<u32>() },
                8,
                16,
            ),
            program(Unit::Shuffle, "shuffles", Work::Shuffles, 1024, 8),
            program(Unit::Atomic, "atomics", Work::Atomics, 128, 2),
        ];
        if architecture >= 80 {
            programs.push(program(Unit::F16, "bf16_arithmetic", Work::Floats(Float::BF16), 512, 32));
        }
        for (kernel, instruction) in tensor_instructions(architecture) {
            let unit = tensor_unit(instruction.precision);
            // Volta lays its fragments out in another way, for which there is no reference.
            if architecture >= 75 {
                programs.push(program(unit, kernel, Work::ExactProducts(instruction), 128, 16));
            }
            if instruction.precision != Precision::Int8 {
                programs.push(program(unit, kernel, Work::RoundedProducts(instruction), 2048, 1));
            }
        }
        programs
    }

    /// The right digests of a warp or of a whole block, where the results are specified or exact.
    pub fn reference(&self, data: Seeded) -> Option<Vec<u32>> {
        Some(match self.work {
            Work::Floats(format) => scalar::floats(self, data, format),
            Work::Integers => scalar::integers(self, data),
            Work::Shuffles => scalar::shuffles(self, data),
            Work::SharedMemory { words } => scalar::shared_memory(self, data, words),
            Work::Atomics => scalar::atomics(self, data),
            Work::ExactProducts(instruction) => instruction.reference(self, data),
            Work::SpecialFunctions | Work::RoundedProducts(_) => return None,
        })
    }
}

impl fmt::Display for Program {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let operands = if matches!(self.work, Work::ExactProducts(_)) { " on exact values" } else { "" };
        write!(formatter, "{}{operands}", self.kernel)
    }
}

/// The kernels that `tensor.cu` has for this architecture.
fn tensor_instructions(architecture: u32) -> impl Iterator<Item = (&'static str, Instruction)> {
    use Precision::{Bf16, F16, F64, Fp8, Int8, Tf32};
    let (from, is_hopper) = (|least: u32| architecture >= least, architecture == 90);
    let kernels = [
        (!from(75), "mma_m8n8k4_f16", F16, 1, 2),
        (from(75), "mma_m16n8k8_f16", F16, 2, 1),
        (from(75), "mma_m8n8k16_int8", Int8, 1, 1),
        (from(80), "mma_m8n8k4_f64", F64, 1, 1),
        (from(80), "mma_m16n8k8_tf32", Tf32, 2, 2),
        (from(80), "mma_m16n8k16_bf16", Bf16, 2, 2),
        (from(80), "mma_m16n8k16_f16", F16, 2, 2),
        (from(80), "mma_m16n8k32_int8", Int8, 2, 2),
        (from(89), "mma_m16n8k32_fp8", Fp8, 2, 2),
        (from(90), "mma_m16n8k8_f64", F64, 2, 2),
        (is_hopper, "wgmma_tf32", Tf32, 2, 2),
        (is_hopper, "wgmma_bf16", Bf16, 2, 2),
        (is_hopper, "wgmma_f16", F16, 2, 2),
        (is_hopper, "wgmma_fp8", Fp8, 2, 2),
        (is_hopper, "wgmma_int8", Int8, 2, 2),
    ];
    kernels.into_iter().filter_map(|(is_there, kernel, precision, row_blocks, depth_blocks)| {
        is_there.then_some((kernel, Instruction { precision, row_blocks, depth_blocks }))
    })
}

fn tensor_unit(precision: Precision) -> Unit {
    match precision {
        Precision::F64 => Unit::MmaF64,
        Precision::Tf32 => Unit::MmaTf32,
        Precision::Bf16 => Unit::MmaBf16,
        Precision::F16 => Unit::MmaF16,
        Precision::Fp8 => Unit::MmaFp8,
        Precision::Int8 => Unit::MmaInt8,
    }
}
