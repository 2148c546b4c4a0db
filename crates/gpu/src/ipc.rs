//! Device memory of another process on this host, through CUDA IPC.

use cudarc::driver::sys::{self, CUdeviceptr};

use crate::{Device, During, Result};

/// A handle to the allocation at `address`, for another process.
pub fn export(device: &Device, address: CUdeviceptr) -> Result<Vec<u8>> {
    let mut handle = sys::CUipcMemHandle { reserved: [0; 64] };
    device.bind()?;
    // SAFETY: it writes one handle.
    unsafe { sys::cuIpcGetMemHandle(&mut handle, address) }.result().during("making a CUDA IPC handle")?;
    Ok(bytemuck::bytes_of(&handle.reserved).into())
}

/// Another process's allocation. Drop it when no queued work uses it, and before its owner frees it.
#[derive(Debug)]
pub struct Opened {
    device: Device,
    address: CUdeviceptr,
}

impl Opened {
    /// Opens what [`export`] gave, with peer access if it lies on another GPU.
    pub fn new(device: &Device, handle: &[u8]) -> Result<Self> {
        let (handle, mut address) = (sys::CUipcMemHandle { reserved: bytemuck::pod_read_unaligned(handle) }, 0);
        device.bind()?;
        let flags = sys::CUipcMem_flags::CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS as u32;
        // SAFETY: it writes one address.
        unsafe { sys::cuIpcOpenMemHandle_v2(&mut address, handle, flags) }
            .result()
            .during("opening a CUDA IPC handle")?;
        Ok(Self { device: device.clone(), address })
    }

    /// Where it lies in this process.
    pub fn address(&self) -> CUdeviceptr {
        self.address
    }
}

impl Drop for Opened {
    fn drop(&mut self) {
        if self.device.bind().is_ok() {
            // SAFETY: the address came from a handle, and is not used again.
            let _ = unsafe { sys::cuIpcCloseMemHandle(self.address) };
        }
    }
}
