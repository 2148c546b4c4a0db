//! Hockney's method on 3-D cuFFT plans, with every saving that needs no FFT of one's own: the padding is
//! zeroed once, Green's spectrum is kept real and scaled, and the plans share their workspace.

use std::ptr;

use rankproof_gpu::cudarc::cufft::{result, sys};
use rankproof_gpu::{Device, DeviceBuffer, DeviceSlice, During, Grid, Kernel, Library, Parameter, launch};
use rankproof_numerics::{BackendError, Memory};

use crate::axis::prime_cost;
use crate::cuda::PADDED;
use crate::error::check_cells;
use crate::{Cuda, Error, Kernels, Mesh, Solver};

const ACTION: &str = "calling cuFFT";

/// A solver for the whole mesh on one GPU.
pub(crate) struct Vendor {
    cuda: Cuda,
    mesh: Mesh,
    /// `Shapes` of `padded.cu`.
    shapes: [[usize; 3]; 2],
    forward: Plan,
    inverse: Plan,
    _workspace: DeviceBuffer<u8>,
    pub table: DeviceBuffer<f64>,
    pub green: DeviceBuffer<f64>,
    padded_charge: DeviceBuffer<f64>,
    padded_result: DeviceBuffer<f64>,
    spectrum: DeviceBuffer<[f64; 2]>,
    pad: Kernel,
    crop: Kernel,
    mirror: Kernel,
    keep_real: Kernel,
    multiply: Kernel,
}

struct Plan {
    handle: sys::cufftHandle,
    workspace_bytes: usize,
}

impl Plan {
    fn new(device: &Device, shape: [usize; 3], kind: sys::cufftType) -> Result<Self, BackendError> {
        device.bind()?;
        let mut plan = Self { handle: result::create().during(ACTION)?, workspace_bytes: 0 };
        let (mut shape, packed) = (shape.map(|length| length as i64), ptr::null_mut());
        let (handle, bytes) = (plan.handle, &mut plan.workspace_bytes);
        // SAFETY: the shape has three lengths, and the solver keeps the stream alive.
        unsafe {
            sys::cufftSetAutoAllocation(handle, 0).result().during(ACTION)?;
            sys::cufftMakePlanMany64(handle, 3, shape.as_mut_ptr(), packed, 1, 0, packed, 1, 0, kind, 1, bytes)
                .result()
                .during(ACTION)?;
            sys::cufftSetStream(handle, device.stream().cu_stream().cast()).result().during(ACTION)?;
        }
        Ok(plan)
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        // SAFETY: the plan owns its handle.
        let _ = unsafe { result::destroy(self.handle) };
    }
}

impl Vendor {
    pub fn new(cuda: &Cuda, mesh: Mesh) -> Result<Self, Error> {
        Library::Cufft.require()?;
        let device = cuda.memory();
        let smooth = |cells: usize| (2 * cells..).find(|&length| prime_cost(length).is_some());
        let padded = mesh.shape().map(|cells| smooth(cells).expect("a power of two follows"));
        let (points, frequencies) = (padded.iter().product::<usize>(), padded[0] * padded[1] * (padded[2] / 2 + 1));
        // The workspace is as large as the spectrum, or larger.
        let doubles =
            [mesh.cells(), points, points, frequencies.saturating_mul(5)].into_iter().fold(0, usize::saturating_add);
        device.require((doubles as u64).saturating_mul(size_of::<f64>() as u64))?;

        let forward = Plan::new(device, padded, sys::cufftType::CUFFT_D2Z)?;
        let inverse = Plan::new(device, padded, sys::cufftType::CUFFT_Z2D)?;
        let workspace = device.zeros(forward.workspace_bytes.max(inverse.workspace_bytes).max(1))?;
        for plan in [&forward, &inverse] {
            // SAFETY: the workspace is large enough, and the plans run one after the other.
            unsafe { sys::cufftSetWorkArea(plan.handle, workspace.as_raw()) }.result().during(ACTION)?;
        }
        let module = device.load(&PADDED)?;
        let mut vendor = Self {
            cuda: cuda.clone(),
            mesh,
            shapes: [mesh.shape(), padded],
            forward,
            inverse,
            _workspace: workspace,
            table: device.zeros(mesh.cells())?,
            green: device.zeros(frequencies)?,
            padded_charge: device.zeros(points)?,
            padded_result: device.zeros(points)?,
            spectrum: device.zeros(frequencies)?,
            pad: module.kernel("pad")?,
            crop: module.kernel("crop")?,
            mirror: module.kernel("mirror")?,
            keep_real: module.kernel("keep_real")?,
            multiply: module.kernel("multiply")?,
        };
        vendor.rebuild(mesh.spacing())?;
        Ok(vendor)
    }
}

impl Solver for Vendor {
    type Memory = Device;

    fn rebuild(&mut self, spacing: [f64; 3]) -> Result<(), Error> {
        self.mesh = Mesh::new(self.mesh.shape(), spacing)?;
        self.cuda.green(&self.mesh.slab(0..self.mesh.shape()[0]), spacing, &mut self.table)?;
        let Self { table, green, padded_result: mirrored, spectrum, .. } = &*self;
        let (shapes, scale) = (Parameter::of_struct(&self.shapes), self.mesh.coupling() / mirrored.len() as f64);
        // SAFETY: all buffers were made for these shapes.
        unsafe {
            launch!(self.mirror, Grid::covering(mirrored.len()), shapes, table, mirrored)?;
            result::exec_d2z(self.forward.handle, mirrored.as_raw(), spectrum.as_raw()).during(ACTION)?;
            Ok(launch!(self.keep_real, Grid::covering(green.len()), green.len(), spectrum, scale, green)?)
        }
    }

    fn solve(&mut self, charge: &DeviceSlice<f64>, potential: &mut DeviceSlice<f64>) -> Result<(), Error> {
        check_cells(charge.len(), potential.len(), self.mesh.cells())?;
        let Self { green, padded_charge, padded_result, spectrum, .. } = &*self;
        let shapes = Parameter::of_struct(&self.shapes);
        // SAFETY: the caller's arrays are checked above, and all buffers were made for these shapes.
        unsafe {
            launch!(self.pad, Grid::covering(charge.len()), shapes, charge, padded_charge)?;
            result::exec_d2z(self.forward.handle, padded_charge.as_raw(), spectrum.as_raw()).during(ACTION)?;
            launch!(self.multiply, Grid::covering(green.len()), green.len(), green, spectrum)?;
            result::exec_z2d(self.inverse.handle, spectrum.as_raw(), padded_result.as_raw()).during(ACTION)?;
            Ok(launch!(self.crop, Grid::covering(potential.len()), shapes, padded_result, potential)?)
        }
    }

    fn green_table(&self) -> &DeviceSlice<f64> {
        &self.table
    }
}
