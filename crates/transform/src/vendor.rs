//! The original's way: for each item, a copy from wherever it lies, cuBLAS calls, and a copy back.

use std::sync::Mutex;

use rankproof_gpu::cudarc::cublas::sys::{cublasDdgmm, cublasSideMode_t};
use rankproof_gpu::{Device, DeviceBuffer, During, Result};
use rankproof_numerics::Memory;

use crate::Op;
use crate::cuda::Products;
use crate::items::Items;
use crate::plan::{Operators, Plan};
use crate::worker::{Mode, Supply, Worker, lock};

struct Vendor {
    plan: Plan,
    device: Device,
    buffers: Mutex<Buffers>,
}

struct Buffers {
    products: Products,
    item: DeviceBuffer<f64>,
    weights: DeviceBuffer<f64>,
    result: DeviceBuffer<f64>,
}

pub(crate) fn open(device: &Device, plan: Plan, operators: Operators) -> Result<Box<dyn Worker>> {
    let buffers = Buffers {
        products: Products::new(device, plan, operators, 1)?,
        item: device.zeros(plan.item_len())?,
        weights: device.zeros(plan.weights_len())?,
        result: device.zeros(plan.result_len())?,
    };
    Ok(Box::new(Vendor { plan, device: device.clone(), buffers: Mutex::new(buffers) }))
}

impl Vendor {
    /// # Safety
    /// The item stays unchanged until the stream has passed it.
    unsafe fn compute(&self, item: Items, buffers: &mut Buffers) -> Result<()> {
        let (Plan { op, n, x, .. }, products) = (self.plan, &mut buffers.products);
        // SAFETY: the caller answers for the item.
        unsafe {
            self.device.queue_write(item.weights, &mut buffers.weights)?;
            self.device.queue_write(item.input(), &mut buffers.item)?;
        }
        if op != Op::Gram {
            products.transform(1, &buffers.item, &mut buffers.result)?;
            return self.device.read(&buffers.result, item.results);
        }
        let [matrix, weights, weighted] =
            [&buffers.item, &buffers.weights, &products.intermediate].map(|buffer| buffer.as_raw::<f64>());
        let (handle, side, rows) = (products.blas.handle()?, cublasSideMode_t::CUBLAS_SIDE_RIGHT, x as i32);
        // SAFETY: both matrices hold one item, there are n weights, and a plan's sizes fit 32 bits.
        unsafe { cublasDdgmm(handle, side, rows, n as i32, matrix, rows, weights, 1, weighted, rows) }
            .result()
            .during("weighting with cuBLAS")?;
        products.accumulate(1, &buffers.item, x)
    }
}

impl Worker for Vendor {
    fn drain(&self, supply: Supply, _threads: usize) -> Result<()> {
        let buffers = &mut *lock(&self.buffers);
        // SAFETY: the stream is synchronised before the items are given back.
        let queued = std::iter::from_fn(|| supply(1)).try_for_each(|item| unsafe { self.compute(item, buffers) });
        queued.and(self.device.synchronize())
    }

    fn read_sum(&self, s: &mut [f64], mode: Mode) -> Result<()> {
        let own = &lock(&self.buffers).products.s;
        match mode {
            Mode::Replace => self.device.read(own, s),
            Mode::Add => self.device.download(own).map(|own| mode.store(&own, s)),
        }
    }

    fn poison(&self) -> Result<()> {
        let Buffers { products, item, weights, result } = &mut *lock(&self.buffers);
        [item, weights, result].into_iter().try_for_each(|buffer| self.device.fill(buffer, f64::NAN))?;
        products.poison(&self.device)?;
        self.device.synchronize()
    }

    fn clear_sum(&self) -> Result<()> {
        lock(&self.buffers).products.clear_sum();
        Ok(())
    }
}
