//! The buffers of a collective, with inputs whose results are exact.

use anyhow::Result;
use rankproof_gpu::cudarc::nccl::sys::ncclDataType_t;
use rankproof_gpu::{Device, DeviceBuffer, Grid, Kernel, Parameter, Source, launch};
use rankproof_numerics::Memory;

/// The kernels of this crate.
pub const SOURCE: Source = Source::new("collectives.cu", include_str!("../../kernels/collectives.cu"));

/// The most terms that the kernels' values allow in one sum.
const MOST_TERMS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Collective {
    AllReduce,
    AllGather,
    ReduceScatter,
    Broadcast,
    AllToAll,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Element {
    Bf16,
    F32,
    I32,
}

impl Element {
    pub fn bytes(self) -> usize {
        if self == Self::Bf16 { 2 } else { 4 }
    }

    pub fn in_nccl(self) -> ncclDataType_t {
        match self {
            Self::Bf16 => ncclDataType_t::ncclBfloat16,
            Self::F32 => ncclDataType_t::ncclFloat32,
            Self::I32 => ncclDataType_t::ncclInt32,
        }
    }
}

/// One call of a collective, as one of its ranks sees it.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub collective: Collective,
    pub element: Element,
    pub rank: usize,
    pub ranks: usize,
    /// The rank that sends a broadcast.
    pub root: usize,
    /// The count that NCCL takes: the elements for each rank, or all of them in an all-reduce or a broadcast.
    pub count: usize,
}

impl Call {
    /// The largest call whose larger buffer has at most `bytes`, or else the smallest.
    pub fn new(collective: Collective, element: Element, (rank, ranks): (usize, usize), bytes: usize) -> Self {
        let blocks = if matches!(collective, Collective::AllReduce | Collective::Broadcast) { 1 } else { ranks };
        Self { collective, element, rank, ranks, root: 0, count: (bytes / element.bytes() / blocks).max(1) }
    }

    /// The elements that are sent and received.
    pub fn lengths(&self) -> (usize, usize) {
        let (block, all) = (self.count, self.count * self.ranks);
        match self.collective {
            Collective::AllReduce | Collective::Broadcast => (block, block),
            Collective::AllGather => (block, all),
            Collective::ReduceScatter => (all, block),
            Collective::AllToAll => (all, all),
        }
    }

    /// The size of the larger buffer.
    pub fn bytes(&self) -> usize {
        let (sent, received) = self.lengths();
        sent.max(received) * self.element.bytes()
    }

    /// The bytes that nccl-tests divides by the time to get the bus bandwidth.
    pub fn bus_bytes(&self) -> f64 {
        let others = (self.ranks - 1) as f64 / self.ranks as f64;
        self.bytes() as f64
            * match self.collective {
                Collective::AllReduce => 2.0 * others,
                Collective::Broadcast => 1.0,
                Collective::AllGather | Collective::ReduceScatter | Collective::AllToAll => others,
            }
    }

    fn is_sum(&self) -> bool {
        matches!(self.collective, Collective::AllReduce | Collective::ReduceScatter)
    }

    /// The kernels' `Data`.
    fn data(&self, key: u64) -> [u32; 4] {
        let stride = if self.is_sum() { self.ranks.div_ceil(MOST_TERMS) } else { 1 };
        [key as u32, (key >> 32) as u32, self.element as u32, stride as u32]
    }
}

pub struct Buffers {
    device: Device,
    pub sent: DeviceBuffer<u8>,
    pub received: DeviceBuffer<u8>,
    wrong: DeviceBuffer<u64>,
    fill: Kernel,
    check: Kernel,
    grid: Grid,
}

impl Buffers {
    pub fn new(device: &Device, bytes: usize) -> Result<Self> {
        let module = device.load(&SOURCE)?;
        let (fill, check) = (module.kernel("fill")?, module.kernel("check")?);
        let (sent, received, wrong) = (device.zeros(bytes)?, device.zeros(bytes)?, device.zeros(2)?);
        Ok(Self { device: device.clone(), sent, received, wrong, grid: check.resident_grid(256, 0)?, fill, check })
    }

    /// Writes this rank's input for the data called `key`, with one wrong value if it `is_faulty`.
    pub fn fill(&mut self, call: &Call, key: u64, is_faulty: bool) -> Result<()> {
        assert!(call.bytes() <= self.sent.len(), "the buffers are too small");
        let (count, data) = (call.lengths().0, call.data(key));
        let wrong_index = if is_faulty { count / 2 } else { usize::MAX };
        // The check takes a broadcast's root for rank 0.
        let rank = ((call.rank + call.ranks - call.root) % call.ranks) as u32;
        // SAFETY: the assertion keeps the kernel inside the buffer.
        unsafe { launch!(self.fill, self.grid, Parameter::of_struct(&data), self.sent, count, rank, wrong_index) }?;
        self.device.write(&[0, 0], &mut self.wrong)?;
        Ok(self.device.synchronize()?)
    }

    /// How many elements of the result are wrong, and the index of the first, if any is.
    pub fn check(&mut self, call: &Call, key: u64) -> Result<Option<(u64, u64)>> {
        assert!(call.bytes() <= self.received.len(), "the buffers are too small");
        let (count, data) = (call.lengths().1, call.data(key));
        let summed_ranks = if call.is_sum() { call.ranks as u32 } else { 0 };
        let offset = match call.collective {
            Collective::ReduceScatter | Collective::AllToAll => call.rank * call.count,
            Collective::AllReduce | Collective::AllGather | Collective::Broadcast => 0,
        };
        let data = Parameter::of_struct(&data);
        // SAFETY: the assertion keeps the kernel inside the buffer, and it writes two words of `wrong`.
        unsafe {
            launch!(self.check, self.grid, data, self.received, count, summed_ranks, call.count, offset, self.wrong)
        }?;
        let mut wrong = [0; 2];
        self.device.read(&self.wrong, &mut wrong)?;
        Ok((wrong[0] > 0).then_some((wrong[0], !wrong[1])))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bus_bytes_are_those_of_nccl_tests() {
        let bus_bytes = |collective| Call::new(collective, Element::F32, (0, 8), 1024).bus_bytes();
        assert_eq!(
            <Collective as strum::VariantArray>::VARIANTS.iter().copied().map(bus_bytes).collect::<Vec<_>>(),
            [1792.0, 896.0, 896.0, 1024.0, 896.0]
        );
    }
}
