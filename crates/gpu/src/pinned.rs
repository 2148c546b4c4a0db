use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::slice;

use cudarc::driver::{result, sys};
use rankproof_numerics::{Element, Host, Memory};

use crate::{Device, During, Result};

/// Page-locked host memory that every GPU can address. Unlike cudarc's default it is not
/// write-combined, so the CPU reads it at full speed.
#[derive(Debug)]
pub struct Pinned<T> {
    device: Device,
    start: NonNull<T>,
    len: usize,
}

// SAFETY: it owns its elements, as a `Vec` does.
unsafe impl<T: Send> Send for Pinned<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Pinned<T> {}

impl<T: Element> Pinned<T> {
    /// `len` zeros.
    pub fn zeros(device: &Device, len: usize) -> Result<Self> {
        let bytes = len.max(1).saturating_mul(size_of::<T>());
        Host.require(bytes as u64)?;
        device.bind()?;
        // SAFETY: the allocation has `bytes` bytes, and zeros are valid elements.
        let start = unsafe {
            let start = result::malloc_host(bytes, sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP)
                .during("allocating pinned host memory")?;
            start.cast::<u8>().write_bytes(0, bytes);
            NonNull::new_unchecked(start.cast())
        };
        Ok(Self { device: device.clone(), start, len })
    }

    /// The first element, for host and device alike. It makes no reference, so a kernel may be writing.
    pub fn as_raw(&self) -> *mut T {
        self.start.as_ptr()
    }
}

impl<T> Deref for Pinned<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: it owns `len` initialised elements.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl<T> DerefMut for Pinned<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: it owns `len` initialised elements.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl<T> Drop for Pinned<T> {
    fn drop(&mut self) {
        let context = self.device.stream().context();
        context.record_err(context.synchronize());
        // SAFETY: it owns the allocation, and no queued work is left to use it.
        context.record_err(unsafe { result::free_host(self.start.as_ptr().cast()) });
    }
}
