//! Strips on the device, with the kernels of `strips.cu`.

use rankproof_gpu::{Device, DeviceBuffer, DeviceSlice, Grid, Kernel, Result, WARP, launch};
use rankproof_numerics::{Element, Memory};

use super::STRIPS;
use crate::Csr;
use crate::strips::{LongRow, ROUND, Rounds, Strip, Strips};

/// The rest serves as L1 cache, which must hold every line that is on its way.
const PERCENT_OF_SHARED_MEMORY: usize = 70;

#[derive(Debug)]
pub(super) struct DeviceStrips {
    multiply: Kernel,
    grid: Grid,
    add_chunks: Kernel,
    strips: DeviceBuffer<Strip>,
    chunk_numbers: DeviceBuffer<u32>,
    columns: DeviceBuffer<u32>,
    sum_numbers: DeviceBuffer<u16>,
    values: DeviceBuffer<f64>,
    long_rows: DeviceBuffer<LongRow>,
    chunk_sums: DeviceBuffer<f64>,
}

impl DeviceStrips {
    /// There are none if CSR is as fast.
    pub fn new(device: &Device, rows: &Csr) -> Result<Option<Self>> {
        let most_bytes = device.most_shared_bytes()? * PERCENT_OF_SHARED_MEMORY / 100;
        let Some(layout) = Strips::new(rows, device.multiprocessors(), most_bytes / size_of::<f64>()) else {
            return Ok(None);
        };
        let module = device.load(&STRIPS)?;
        let multiply = module.kernel("multiply_strips")?;
        // Every matrix shares the kernel, so its limit must not depend on this one.
        multiply.allow_shared_bytes(most_bytes)?;
        let shared_bytes = layout.strips.iter().map(Strip::sums).max().unwrap_or(0) * size_of::<f64>();
        Ok(Some(Self {
            multiply,
            grid: Grid { shared_bytes, ..Grid::new(layout.strips.len(), ROUND) },
            add_chunks: module.kernel("add_chunks")?.overlapping(),
            strips: device.upload(&layout.strips)?,
            chunk_numbers: device.upload(&layout.chunk_numbers)?,
            columns: upload_joined(device, &layout.rounds, |rounds| &rounds.columns)?,
            sum_numbers: upload_joined(device, &layout.rounds, |rounds| &rounds.sum_numbers)?,
            values: upload_joined(device, &layout.rounds, |rounds| &rounds.values)?,
            long_rows: device.upload(&layout.long_rows)?,
            chunk_sums: device.zeros(layout.chunk_numbers.len())?,
        }))
    }

    /// # Safety
    /// x and y fit the rows that the strips were made from.
    pub unsafe fn multiply(&self, x: &DeviceSlice<f64>, y: &mut DeviceSlice<f64>) -> Result<()> {
        let Self { strips, chunk_numbers, columns, sum_numbers, values, long_rows, chunk_sums, .. } = self;
        // SAFETY: the caller answers for x and y, and the rest was made together.
        unsafe {
            launch!(self.multiply, self.grid, strips, chunk_numbers, columns, sum_numbers, values, x, y, chunk_sums)?;
            launch!(self.add_chunks, Grid::covering(long_rows.len() * WARP), long_rows.len(), long_rows, chunk_sums, y)
        }
    }
}

fn upload_joined<T: Element>(device: &Device, all: &[Rounds], part: fn(&Rounds) -> &[T]) -> Result<DeviceBuffer<T>> {
    let (mut buffer, mut start) = (device.zeros(all.iter().map(part).map(<[T]>::len).sum())?, 0);
    for part in all.iter().map(part) {
        device.write(part, &mut buffer[start..][..part.len()])?;
        start += part.len();
    }
    Ok(buffer)
}
