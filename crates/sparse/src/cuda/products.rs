//! Each layout on the device, with the kernel that multiplies by it.

use rankproof_gpu::{Device, DeviceBuffer, DeviceSlice, Grid, Kernel, Parameter, Result, launch};
use rankproof_numerics::{Element, Memory, threads};

use super::tiles::{LongRow, Tile, Tiling};
use super::{ROWS, SLOTS, thread_each};
use crate::Csr;
use crate::layout::{Coo, Ell, Layout};
use crate::slices::{Diagonal, Slice, Slices};

/// `WARPS` in `rows.cu`.
const TILES_PER_BLOCK: usize = 4;
const WARP: usize = 32;

/// One rank's rows on a GPU.
#[derive(Debug)]
pub struct Block {
    shape: (usize, usize),
    /// They run in order, and between them write every row.
    parts: Vec<Part>,
}

#[derive(Debug)]
enum Part {
    Rows(Box<RowPart>),
    /// ell with its columns, or dia with its offsets.
    Slots {
        kernel: Kernel,
        width: u32,
        indices: DeviceBuffer<u32>,
        values: DeviceBuffer<f64>,
    },
    Sliced {
        kernel: Kernel,
        slices: DeviceBuffer<Slice>,
        diagonals: DeviceBuffer<Diagonal>,
        values: DeviceBuffer<f64>,
    },
}

/// `Rows` in `rows.cu`.
#[derive(Debug)]
struct RowPart {
    kernel: Kernel,
    tiles: DeviceBuffer<Tile>,
    long_rows: DeviceBuffer<LongRow>,
    chunk_sums: DeviceBuffer<f64>,
    row_data: DeviceBuffer<u32>,
    columns: DeviceBuffer<u32>,
    values: DeviceBuffer<f64>,
    diagonal: DeviceBuffer<f64>,
}

impl Block {
    pub(super) fn upload(device: &Device, layout: &Layout, shape: (usize, usize)) -> Result<Self> {
        let all = |_| true;
        let parts = match layout {
            Layout::Csr(rows) => vec![Part::csr(device, "csr", rows, &[], all)?],
            Layout::Mcsr { diagonal, rest } => vec![Part::csr(device, "mcsr", rest, diagonal, all)?],
            Layout::Ell(ell) => vec![Part::ell(device, ell)?],
            Layout::Coo(coo) => vec![Part::coo(device, "coo", coo, all)?],
            Layout::Hyb(ell, coo) => {
                let near_entries = |row| {
                    coo.entries.offsets()[row / WARP * WARP]
                        < coo.entries.offsets()[shape.0.min((row / WARP + 1) * WARP)]
                };
                vec![Part::ell(device, ell)?, Part::coo(device, "coo_added", coo, near_entries)?]
            }
            Layout::Dia(dia) => vec![Part::slots(device, "dia", dia.offsets.len(), &dia.offsets, &dia.values)?],
            Layout::Auto { slices, rest } => {
                vec![Part::sliced(device, slices)?, Part::csr(device, "csr", rest, &[], |row| !slices.holds(row))?]
            }
        };
        Ok(Self { shape, parts })
    }

    pub(super) fn multiply(&mut self, x: &DeviceSlice<f64>, y: &mut DeviceSlice<f64>) -> Result<()> {
        assert_eq!((y.len(), x.len()), self.shape, "the vectors do not fit the matrix");
        // SAFETY: every part was made from rows of this shape, which the assertion holds x and y to.
        self.parts.iter().try_for_each(|part| unsafe {
            match part {
                Part::Rows(part) => {
                    let grid = Grid::new(part.tiles.len().div_ceil(TILES_PER_BLOCK), TILES_PER_BLOCK * WARP);
                    launch!(part.kernel, grid, Parameter::of_struct(&part.addresses()), x, y)
                }
                Part::Slots { kernel, width, indices, values } => {
                    launch!(kernel, thread_each(y.len()), y.len(), width, indices, values, x, y)
                }
                Part::Sliced { kernel, slices, diagonals, values } => {
                    launch!(
                        kernel,
                        thread_each(slices.len() * WARP),
                        y.len(),
                        slices.len(),
                        slices,
                        diagonals,
                        values,
                        x,
                        y
                    )
                }
            }
        })
    }
}

impl Part {
    fn csr(
        device: &Device,
        kernel: &str,
        rows: &Csr,
        diagonal: &[f64],
        wanted: impl Fn(usize) -> bool,
    ) -> Result<Self> {
        let tiling = Tiling::new(rows, wanted);
        // A tile subtracts its own first entry, so the low halves are enough for any number of entries.
        let needed_rows = if tiling.tiles.is_empty() { 0 } else { rows.row_count() };
        let offsets = threads::tabulate(0..needed_rows, |row| rows.offsets()[row] as u32);
        Self::rows(device, kernel, tiling, &offsets, rows, diagonal)
    }

    fn coo(device: &Device, kernel: &str, coo: &Coo, wanted: impl Fn(usize) -> bool) -> Result<Self> {
        Self::rows(device, kernel, Tiling::new(&coo.entries, wanted), &coo.rows, &coo.entries, &[])
    }

    fn rows(
        device: &Device,
        kernel: &str,
        tiling: Tiling,
        row_data: &[u32],
        rows: &Csr,
        diagonal: &[f64],
    ) -> Result<Self> {
        Ok(Self::Rows(Box::new(RowPart {
            kernel: device.load(&ROWS)?.kernel(kernel)?,
            tiles: device.upload(&tiling.tiles)?,
            long_rows: device.upload(&tiling.long_rows)?,
            chunk_sums: device.zeros(tiling.chunk_count)?,
            row_data: device.upload(row_data)?,
            columns: device.upload(rows.columns())?,
            values: device.upload(rows.values())?,
            diagonal: device.upload(diagonal)?,
        })))
    }

    fn ell(device: &Device, ell: &Ell) -> Result<Self> {
        Self::slots(device, "ell", ell.width, &ell.columns, &ell.values)
    }

    fn slots(device: &Device, kernel: &str, width: usize, indices: &[impl Element], values: &[f64]) -> Result<Self> {
        Ok(Self::Slots {
            kernel: device.load(&SLOTS)?.kernel(kernel)?,
            width: width as u32,
            indices: device.upload(bytemuck::cast_slice(indices))?,
            values: device.upload(values)?,
        })
    }

    fn sliced(device: &Device, slices: &Slices) -> Result<Self> {
        Ok(Self::Sliced {
            kernel: device.load(&SLOTS)?.kernel("sliced")?,
            slices: device.upload(&slices.slices)?,
            diagonals: device.upload(&slices.diagonals)?,
            values: device.upload(&slices.values)?,
        })
    }
}

impl RowPart {
    fn addresses(&self) -> [u64; 8] {
        [
            self.tiles.device_address(),
            self.tiles.len() as u64,
            self.long_rows.device_address(),
            self.chunk_sums.device_address(),
            self.row_data.device_address(),
            self.columns.device_address(),
            self.values.device_address(),
            self.diagonal.device_address(),
        ]
    }
}
