//! Each layout on the device, with the kernel that multiplies by it.

use rankproof_gpu::{Device, DeviceBuffer, DeviceSlice, Grid, Kernel, Parameter, Result, launch};
use rankproof_numerics::{Element, Memory, threads};

use super::tiles::{LongRow, Tile, Tiling};
use super::{MANY_ROWS, ROWS, SLOTS, THREADS, WARP, panels, with_many_slots_in_flight};
use crate::Csr;
use crate::layout::{Coo, Ell, Layout};
use crate::slices::{Diagonal, Slice, Slices};

/// `WARPS` in `rows.cu`.
const TILES_PER_BLOCK: usize = 4;

/// One rank's rows on a GPU.
#[derive(Debug)]
pub struct Block {
    shape: (usize, usize),
    /// They run in order, and between them write every row.
    parts: Vec<Part>,
}

#[derive(Debug)]
enum Part {
    Rows(Kernel, Box<DeviceRows>),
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
struct DeviceRows {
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
                vec![Part::ell(device, ell)?, Part::coo(device, "coo_continued", coo, near_entries)?]
            }
            Layout::Dia(dia) => vec![Part::slots(device, "dia", dia.offsets.len(), &dia.offsets, &dia.values)?],
            Layout::Auto { slices, rest } => {
                vec![Part::sliced(device, slices)?, Part::csr(device, "csr", rest, &[], |row| !slices.holds(row))?]
            }
        };
        Ok(Self { shape, parts })
    }

    /// CSR, in panels if that is faster.
    pub(super) fn upload_in_panels(device: &Device, rows: &Csr) -> Result<Self> {
        let mut parts = Vec::new();
        for columns in panels::plan(rows, device.cache_bytes()?) {
            let kernel = if parts.is_empty() { "csr" } else { "csr_continued" };
            parts.push(Part::csr(device, kernel, &panels::short_rows(rows, &columns)?, &[], |_| true)?);
        }
        parts.push(if parts.is_empty() {
            Part::csr(device, "csr", rows, &[], |_| true)?
        } else {
            Part::csr(device, "csr", &panels::long_rows(rows)?, &[], |row| panels::is_long(rows, row))?
        });
        Ok(Self { shape: (rows.row_count(), rows.column_count()), parts })
    }

    pub(super) fn multiply(&mut self, x: &DeviceSlice<f64>, y: &mut DeviceSlice<f64>) -> Result<()> {
        assert_eq!((y.len(), x.len()), self.shape, "the vectors do not fit the matrix");
        // SAFETY: every part was made from rows of this shape, which the assertion holds x and y to.
        self.parts.iter().try_for_each(|part| unsafe {
            match part {
                Part::Rows(kernel, part) => {
                    let grid = Grid::new(part.tiles.len().div_ceil(TILES_PER_BLOCK), TILES_PER_BLOCK * WARP);
                    launch!(kernel, grid, Parameter::of_struct(&part.addresses()), x, y)
                }
                Part::Slots { kernel, width, indices, values } => {
                    launch!(kernel, thread_for_each_row(y.len()), y.len(), width, indices, values, x, y)
                }
                Part::Sliced { kernel, slices, diagonals, values } => {
                    launch!(
                        kernel,
                        thread_for_each_row(slices.len() * WARP),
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
        let rows = DeviceRows {
            tiles: device.upload(&tiling.tiles)?,
            long_rows: device.upload(&tiling.long_rows)?,
            chunk_sums: device.zeros(tiling.chunk_count)?,
            row_data: device.upload(row_data)?,
            columns: device.upload(rows.columns())?,
            values: device.upload(rows.values())?,
            diagonal: device.upload(diagonal)?,
        };
        Ok(Self::Rows(device.load(&ROWS)?.kernel(kernel)?, Box::new(rows)))
    }

    fn ell(device: &Device, ell: &Ell) -> Result<Self> {
        Self::slots(device, "ell", ell.width, &ell.columns, &ell.values)
    }

    fn slots(device: &Device, kernel: &str, width: usize, indices: &[impl Element], values: &[f64]) -> Result<Self> {
        Ok(Self::Slots {
            kernel: slot_kernel(device, kernel, values.len() / width.max(1), width)?,
            width: width as u32,
            indices: device.upload(bytemuck::cast_slice(indices))?,
            values: device.upload(values)?,
        })
    }

    fn sliced(device: &Device, slices: &Slices) -> Result<Self> {
        Ok(Self::Sliced {
            kernel: slot_kernel(
                device,
                "sliced",
                slices.slices.len() * WARP,
                slices.values.len() / WARP / slices.slices.len().max(1),
            )?,
            slices: device.upload(&slices.slices)?,
            diagonals: device.upload(&slices.diagonals)?,
            values: device.upload(&slices.values)?,
        })
    }
}

/// Few rows of many slots wait for memory far less often with more loads in flight.
fn slot_kernel(device: &Device, name: &str, rows: usize, width: usize) -> Result<Kernel> {
    device.load(&if rows < MANY_ROWS && width > 8 { with_many_slots_in_flight() } else { SLOTS })?.kernel(name)
}

/// Few rows go in small blocks, so that they spread over all multiprocessors.
fn thread_for_each_row(rows: usize) -> Grid {
    let threads = if rows < MANY_ROWS { 2 * WARP } else { THREADS };
    Grid::new(rows.div_ceil(threads), threads)
}

impl DeviceRows {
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
