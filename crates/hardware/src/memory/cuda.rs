use rankproof_gpu::cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_INTEGRATED;
use rankproof_gpu::{Device, DeviceBuffer, DeviceSlice, Grid, Kernel, Parameter, Result, Source, launch};
use rankproof_numerics::{BackendError, Host, Memory};

use super::{Chunks, Sweep, WORD_BYTES, WrongWords, offset_of};

pub const SOURCE: Source = Source::new("memory.cu", include_str!("../../kernels/memory.cu"));

const THREADS: usize = 256;
const PAIRS_PER_BLOCK: usize = 4 * THREADS;
const CHUNK_BYTES: u64 = 1 << 30;
/// The driver hands memory out in pages of this size.
const PAGE_BYTES: u64 = 2 << 20;
/// Left free for the driver, which allocates when it first launches a kernel.
const RESERVE_BYTES: u64 = 64 << 20;

/// The bytes that each of `ranks` on one GPU may take. All must ask before any allocates.
pub fn share_of_free_bytes(device: &Device, ranks: usize) -> Result<u64> {
    let mut free = device.free_bytes()?;
    // An integrated GPU's memory is the host's, which hangs if it is filled.
    if device.attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED)? != 0 {
        free = free.min(Host::free_bytes()) / 4;
    }
    Ok((free / ranks as u64).saturating_sub(RESERVE_BYTES))
}

/// Ordinary allocations on a GPU.
pub struct DeviceChunks {
    device: Device,
    kernel: Kernel,
    wrong: DeviceBuffer<WrongWords>,
    buffers: Vec<DeviceBuffer<u64>>,
    lengths: Vec<usize>,
    total_bytes: u64,
    cache_bytes: usize,
}

impl DeviceChunks {
    /// Takes `bytes`, or as much of that as the driver gives. It fails if that is not one page.
    pub fn allocate(device: &Device, bytes: u64) -> Result<Self> {
        let (kernel, wrong) = (device.load(&SOURCE)?.kernel("sweep")?, device.zeros(1)?);
        let mut buffers = Vec::new();
        let (mut left, mut size) = (bytes.max(PAGE_BYTES), CHUNK_BYTES);
        while left.min(size) >= PAGE_BYTES {
            size = left.min(size) / PAGE_BYTES * PAGE_BYTES;
            match DeviceBuffer::uncleared(device, (size / WORD_BYTES) as usize) {
                Ok(buffer) => {
                    buffers.push(buffer);
                    left -= size;
                }
                // Another process has taken some, or the rest is scattered.
                Err(BackendError::OutOfMemory { .. }) if size > PAGE_BYTES || !buffers.is_empty() => size /= 2,
                Err(error) => return Err(error),
            }
        }
        Ok(Self {
            lengths: buffers.iter().map(|buffer| buffer.len()).collect(),
            total_bytes: device.total_bytes()?,
            cache_bytes: device.cache_bytes()?,
            device: device.clone(),
            kernel,
            wrong,
            buffers,
        })
    }

    /// The words of a chunk.
    pub(crate) fn words(&mut self, chunk: usize) -> &mut DeviceSlice<u64> {
        &mut self.buffers[chunk]
    }
}

impl Chunks for DeviceChunks {
    fn lengths(&self) -> Vec<usize> {
        self.lengths.clone()
    }

    fn total_bytes(&self) -> u64 {
        self.total_bytes
    }

    /// From Ampere on the cache has two halves, and a line may lie in both.
    fn cache_words(&self) -> usize {
        self.cache_bytes / 2 / size_of::<u64>()
    }

    fn sweep(&mut self, chunk: usize, words: usize, sweep: Sweep) -> Result<()> {
        assert!(words.is_multiple_of(2), "the kernel works on pairs of words");
        let (memory, pairs) = (&mut self.buffers[chunk][..words], words / 2);
        let (expected, next) = (sweep.expected.unwrap_or_default(), sweep.next.unwrap_or_default());
        // SAFETY: `memory` has that many pairs, and starts an allocation, so they are aligned.
        unsafe {
            launch!(
                self.kernel,
                Grid::new(pairs.div_ceil(PAIRS_PER_BLOCK), THREADS),
                memory,
                pairs,
                offset_of(&self.lengths, chunk),
                u32::from(sweep.expected.is_some()),
                Parameter::of_struct(&expected),
                u32::from(sweep.next.is_some()),
                Parameter::of_struct(&next),
                u32::from(sweep.descending),
                self.wrong,
            )
        }
    }

    fn copy_to_next(&mut self, chunk: usize) -> Result<()> {
        let [from, to] = self.buffers.get_disjoint_mut([chunk, chunk + 1]).expect("there is a next chunk");
        self.device.copy(&from[..to.len()], to)
    }

    fn flip(&mut self, chunk: usize, word: usize) -> Result<()> {
        self.device.edit(&mut self.buffers[chunk][word..=word], |words: &mut [u64]| words[0] ^= 1)
    }

    fn wrong_words(&mut self) -> Result<WrongWords> {
        let mut wrong = [WrongWords::default()];
        self.device.read(&self.wrong, &mut wrong)?;
        Ok(wrong[0])
    }
}
