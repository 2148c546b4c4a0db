mod passes;
mod tiling;

use bytemuck::{Pod, Zeroable};
use rankproof_gpu::{Device, DeviceSlice, Grid, Kernel, Parameter, Result, Source, WARP, launch};

use crate::axis::Axis;
use crate::green::{FAR_RULE, NEAR_RULE, nearest_cells};
use crate::mesh::cells_in;
use crate::{Block, Error, Kernels, Mesh, Rows, Share};
use passes::GpuPasses;
use tiling::Tiling;

const GREEN: Source = Source::new("green.cu", include_str!("../kernels/green.cu"));
const ROWS: Source = Source::new("rows.cu", include_str!("../kernels/rows.cu"));
pub(crate) const PADDED: Source = Source::new("padded.cu", include_str!("../kernels/padded.cu"));

/// The kernels of this crate that are the same for every mesh.
pub const SOURCES: [Source; 3] = [GREEN, ROWS, PADDED];

/// The kernels that solve on `mesh`, on a GPU whose blocks can have so much shared memory.
pub fn solver_source(mesh: Mesh, shared_bytes: usize) -> Source {
    Tiling::new(&mesh.shape().map(Axis::new), shared_bytes).source()
}

/// Kernels on one GPU, queued on the device's stream.
#[derive(Clone, Debug)]
pub struct Cuda {
    device: Device,
    tabulate: Kernel,
    copy_rows: Kernel,
}

/// `Request` of `green.cu`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Request {
    first: [usize; 3],
    shape: [usize; 3],
    near: [usize; 3],
    spacing: [f64; 3],
    near_rule: [[f64; 2]; 6],
    far_rule: [[f64; 2]; 4],
}

impl Cuda {
    /// Compiles the kernels for `device`, or takes them from the cache. Each shape of mesh gets
    /// kernels of its own later, when its solver is made.
    pub fn new(device: &Device) -> std::result::Result<Self, Error> {
        Ok(Self {
            device: device.clone(),
            tabulate: device.load(&GREEN)?.kernel("tabulate")?,
            copy_rows: device.load(&ROWS)?.kernel("copy_rows")?,
        })
    }
}

impl Kernels for Cuda {
    type Memory = Device;
    type Passes = GpuPasses;

    fn memory(&self) -> &Device {
        &self.device
    }

    fn gpu(&self) -> Option<&Device> {
        Some(&self.device)
    }

    fn plan(&self, share: &Share) -> Result<GpuPasses> {
        GpuPasses::new(&self.device, share)
    }

    fn green(&self, block: &Block, spacing: [f64; 3], table: &mut DeviceSlice<f64>) -> Result<()> {
        assert_eq!(table.len(), cells_in(block), "the table does not fit the block");
        let (first, shape) = (block.each_ref().map(|axis| axis.start), block.each_ref().map(|axis| axis.len()));
        let near = nearest_cells(block, spacing);
        let request = Request { first, shape, near, spacing, near_rule: NEAR_RULE, far_rule: FAR_RULE };
        // SAFETY: the table has an element for each cell of the block.
        unsafe {
            launch!(
                self.tabulate,
                Grid::covering(WARP * near.iter().product::<usize>() + table.len()),
                Parameter::of_struct(&request),
                table
            )
        }
    }

    fn copy_rows(&self, rows: Rows, from: &DeviceSlice<f64>, to: &mut DeviceSlice<f64>) -> Result<()> {
        let Rows { count, width, from_pitch, to_pitch } = rows;
        let fits =
            |pitch: usize, len: usize| count == 0 || (count - 1).saturating_mul(pitch).saturating_add(width) <= len;
        assert!(fits(from_pitch, from.len()) && fits(to_pitch, to.len()), "the rows do not fit the arrays");
        // SAFETY: the last row ends inside both arrays.
        unsafe { launch!(self.copy_rows, Grid::covering(count * width), count, width, from, from_pitch, to, to_pitch) }
    }
}
