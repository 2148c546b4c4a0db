use bytemuck::{Pod, Zeroable};
use rankproof_gpu::{Device, DeviceBuffer, Grid, Kernel, Parameter, Result, Source, launch};
use rankproof_numerics::{Memory, Seeded};

use super::programs::Work;
use super::tensor::OperandBits;
use super::{Block, Multiprocessors, PLANTED_THREAD, Program, THREADS};

const HEADERS: &[(&str, &str)] = &[("program.cuh", include_str!("../../kernels/program.cuh"))];
pub const SCALAR_SOURCE: Source = Source::with_headers("scalar.cu", include_str!("../../kernels/scalar.cu"), HEADERS);
pub const TENSOR_SOURCE: Source =
    Source::with_headers("tensor.cu", include_str!("../../kernels/tensor.cu"), HEADERS).with_wgmma();

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Job {
    key: u64,
    steps: u32,
    repeats: u32,
    shared_words: u32,
    flipped_thread: u32,
    factor_and_addend: [OperandBits; 2],
}

/// The multiprocessors of a real GPU.
pub struct DeviceMultiprocessors {
    device: Device,
    shared_bytes: usize,
    /// Each thread's digest, and then each block's place.
    out: DeviceBuffer<u32>,
}

impl DeviceMultiprocessors {
    /// Those of `device`.
    pub fn new(device: &Device) -> Result<Self> {
        let out = device.zeros(device.multiprocessors() * (THREADS + 1))?;
        Ok(Self { device: device.clone(), shared_bytes: device.most_shared_bytes()?, out })
    }

    fn kernel(&self, program: &Program) -> Result<Kernel> {
        let is_tensor = matches!(program.work, Work::ExactProducts(_) | Work::RoundedProducts(_));
        self.device.load(&if is_tensor { TENSOR_SOURCE } else { SCALAR_SOURCE })?.kernel(program.kernel)
    }
}

impl Multiprocessors for DeviceMultiprocessors {
    fn count(&self) -> usize {
        self.device.multiprocessors()
    }

    fn programs(&self) -> Vec<Program> {
        let mut programs = Program::all(self.device.architecture(), self.shared_bytes);
        // An NVRTC before 12.4 leaves this kernel out.
        programs.retain(|program| program.kernel != "mma_m16n8k32_fp8" || self.kernel(program).is_ok());
        programs
    }

    fn run(&mut self, program: &Program, data: Seeded, flips: bool) -> Result<Vec<Block>> {
        let job = Job {
            key: data.key(),
            steps: program.steps,
            repeats: program.repeats,
            shared_words: (self.shared_bytes / size_of::<u32>()) as u32,
            flipped_thread: if flips { PLANTED_THREAD as u32 } else { u32::MAX },
            factor_and_addend: match program.work {
                Work::ExactProducts(instruction) => instruction.operand_bits(true),
                Work::RoundedProducts(instruction) => instruction.operand_bits(false),
                _ => Default::default(),
            },
        };
        // A block that takes all shared memory has its multiprocessor to itself.
        let (kernel, blocks) = (self.kernel(program)?, self.count());
        kernel.allow_shared_bytes(self.shared_bytes)?;
        let grid = Grid { shared_bytes: self.shared_bytes, ..Grid::new(blocks, THREADS) };
        self.device.clear(&mut self.out)?;
        // SAFETY: `out` has a word for each thread and each block, and the job names the grid's shared memory.
        unsafe { launch!(kernel, grid, Parameter::of_struct(&job), self.out) }?;
        let out = self.device.download(&self.out)?;
        let (digests, places) = out.split_at(blocks * THREADS);
        let block = |(digests, place): (&[u32], &u32)| Block {
            multiprocessor: place.checked_sub(1),
            digests: digests.to_vec(),
        };
        Ok(digests.chunks(THREADS).zip(places).map(block).collect())
    }
}
