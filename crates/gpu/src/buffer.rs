use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use cudarc::driver::{result, sys};
use rankproof_numerics::{BackendError, Element, Memory};

use crate::{Device, DeviceSlice, During, Result};

/// Owned device memory. It is a plain allocation, not a pooled one, so CUDA IPC can export it.
#[derive(Debug)]
pub struct DeviceBuffer<T> {
    device: Device,
    address: sys::CUdeviceptr,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Element> DeviceBuffer<T> {
    pub(crate) fn zeros(device: &Device, len: usize) -> Result<Self> {
        let mut buffer = Self::uncleared(device, len)?;
        if len > 0 {
            device.clear(&mut buffer)?;
            // Another stream may be the first to use the buffer.
            device.synchronize()?;
        }
        Ok(buffer)
    }

    /// `len` elements that hold whatever the memory held before.
    pub fn uncleared(device: &Device, len: usize) -> Result<Self> {
        let mut buffer = Self { device: device.clone(), address: 0, len, element: PhantomData };
        let bytes = len.saturating_mul(size_of::<T>());
        if bytes == 0 {
            return Ok(buffer);
        }
        device.bind()?;
        // SAFETY: any bits are a valid `Element`.
        buffer.address = match unsafe { result::malloc_sync(bytes) } {
            Err(error) if error.0 == sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY => {
                return Err(BackendError::OutOfMemory {
                    memory: "device",
                    needed: bytes as u64,
                    free: device.free_bytes()?,
                });
            }
            other => other.during("allocating device memory")?,
        };
        Ok(buffer)
    }
}

impl<T> Deref for DeviceBuffer<T> {
    type Target = DeviceSlice<T>;

    fn deref(&self) -> &DeviceSlice<T> {
        // SAFETY: the buffer owns these elements.
        unsafe { DeviceSlice::from_raw_parts(self.address, self.len) }
    }
}

impl<T> DerefMut for DeviceBuffer<T> {
    fn deref_mut(&mut self) -> &mut DeviceSlice<T> {
        // SAFETY: the buffer owns these elements.
        unsafe { DeviceSlice::from_raw_parts_mut(self.address, self.len) }
    }
}

impl<T> Drop for DeviceBuffer<T> {
    fn drop(&mut self) {
        if self.address != 0 {
            let context = self.device.stream().context();
            context.record_err(context.synchronize());
            // SAFETY: the buffer owns the allocation, and no queued work is left to use it.
            context.record_err(unsafe { result::free_sync(self.address) });
        }
    }
}
