//! The products of a tile by `multiply.cu`, which needs sm_90.

use std::mem::MaybeUninit;

use rankproof_gpu::cudarc::driver::sys;
use rankproof_gpu::{Device, DeviceSlice, During, Grid, Kernel, Parameter, Result, Source, launch};

use super::narrow;
use crate::layout::Part;
use crate::slices::TileSlices;
use crate::tiles::Tile;

pub(super) const SOURCE: Source = Source::new("multiply.cu", include_str!("../../kernels/multiply.cu"));
pub(super) const ARCHITECTURE: u32 = 90;

/// The constants of `multiply.cu`.
const PATCH: usize = 128;
const STEP: usize = 16;
const STAGES: usize = 6;
const THREADS: usize = 256;
const SWIZZLE_BYTES: usize = 8 * STEP * size_of::<f64>();
const SHARED_BYTES: usize = STAGES * 2 * PATCH * STEP * size_of::<f64>() + SWIZZLE_BYTES;

/// What the copy engine knows of an operand.
type TensorMap = [u64; 16];

#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Operands {
    singles: [TensorMap; 3],
    pairs: [TensorMap; 3],
}

#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Matrices {
    /// Start, rows, columns, leading, and the patches of this matrix and of those before it.
    at: [[u32; 5]; 3],
    steps: u32,
}

#[derive(Debug)]
pub(super) struct Patches {
    device: Device,
    kernel: Kernel,
}

impl Patches {
    pub fn new(device: &Device) -> Result<Self> {
        let kernel = device.load(&SOURCE)?.kernel("multiply")?;
        kernel.allow_shared_bytes(SHARED_BYTES)?;
        Ok(Self { device: device.clone(), kernel })
    }

    /// Multiplies the terms in `part` of slices that lie row by row.
    pub fn multiply(
        &self,
        tile: &Tile,
        slices: &TileSlices<Device>,
        part: Part,
        products: &mut DeviceSlice<f64>,
    ) -> Result<()> {
        assert!(tile.products_len() <= products.len(), "the products do not fit");
        self.device.bind()?;
        let (mut operands, mut patches) = (Operands::default(), 0);
        // A warp waits for its next step before it refills the last, so there must be two.
        let mut matrices = Matrices { steps: narrow(part.terms.div_ceil(STEP).max(2)), ..Matrices::default() };
        for (number, matrix) in tile.matrices().enumerate() {
            operands.singles[number] = tensor_map(slices.singles[matrix.role], matrix.rows, part)?;
            operands.pairs[number] = tensor_map(slices.pairs[matrix.role], matrix.columns, part)?;
            patches += matrix.rows.div_ceil(PATCH) * matrix.columns.div_ceil(PATCH);
            // A matrix that the tile lacks ends where the last one does, and so has no patches.
            matrices.at[number..]
                .fill([matrix.start, matrix.rows, matrix.columns, matrix.leading, patches].map(narrow));
        }
        let grid =
            Grid { shared_bytes: SHARED_BYTES, ..Grid::new(patches.min(self.device.multiprocessors()), THREADS) };
        // SAFETY: `tensor_map` keeps the reads inside the slices, and the assertion the writes inside `products`.
        unsafe {
            launch!(self.kernel, grid, Parameter::of_struct(&operands), Parameter::of_struct(&matrices), products)
        }
    }
}

/// Describes `part` of the first `rows` of `slices`. It panics if there are fewer.
fn tensor_map(slices: &DeviceSlice<f64>, rows: usize, part: Part) -> Result<TensorMap> {
    let values = &slices[part.start..(rows - 1) * part.row_stride + part.start + part.terms];
    let (lengths, strides) = ([part.terms as u64, rows as u64], [(part.row_stride * size_of::<f64>()) as u64]);
    let (box_lengths, element_strides) = ([STEP as u32, PATCH as u32], [1, 1]);
    let mut map = MaybeUninit::<sys::CUtensorMap>::zeroed();
    // SAFETY: each array has the length that two axes need, and any bytes are a valid map.
    unsafe {
        sys::cuTensorMapEncodeTiled(
            map.as_mut_ptr(),
            sys::CUtensorMapDataType::CU_TENSOR_MAP_DATA_TYPE_FLOAT64,
            2,
            values.as_raw(),
            lengths.as_ptr(),
            strides.as_ptr(),
            box_lengths.as_ptr(),
            element_strides.as_ptr(),
            sys::CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
            sys::CUtensorMapSwizzle::CU_TENSOR_MAP_SWIZZLE_128B,
            sys::CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
            sys::CUtensorMapFloatOOBfill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
        )
        .result()
        .during("describing slices to the copy engine")?;
        Ok(map.assume_init().opaque)
    }
}
