use rankproof_gpu::Device;
use rankproof_numerics::{BackendError, Memory};

use crate::axis::Axis;
use crate::{Block, Error};

/// Values on a backend: a `[f64]` on the CPU, a `DeviceSlice<f64>` on a GPU.
pub type Field<M> = <M as Memory>::Slice<f64>;
pub(crate) type Buffer<M> = <M as Memory>::Buffer<f64>;

/// What a backend computes on one rank. Its methods panic on lengths that do not match.
pub trait Kernels: Clone {
    /// Where its arrays live.
    type Memory: Memory;
    /// Its transforms for one share of one grid.
    type Passes: Passes<Self::Memory>;

    /// Its memory.
    fn memory(&self) -> &Self::Memory;

    /// Its GPU, if it has one.
    fn gpu(&self) -> Option<&Device>;

    /// Prepares the transforms, with all the workspace that they need.
    fn plan(&self, share: &Share) -> Result<Self::Passes, BackendError>;

    /// Writes G, the mean of 1/r over a cell, for the offsets in `block`.
    fn green(&self, block: &Block, spacing: [f64; 3], table: &mut Field<Self::Memory>) -> Result<(), BackendError>;

    /// Copies rows that start at the beginning of both arrays.
    fn copy_rows(
        &self,
        rows: Rows,
        from: &Field<Self::Memory>,
        to: &mut Field<Self::Memory>,
    ) -> Result<(), BackendError>;
}

/// The passes of a solve, on the arrays that [`Share`] describes.
pub trait Passes<M: Memory> {
    /// Transforms the cells along y, to complex lines.
    fn forward(&mut self, charge: &Field<M>, lines: &mut Field<M>) -> Result<(), BackendError>;

    /// Convolves each complex plane along x and z, by way of its part of Green's spectrum.
    fn convolve(&mut self, green: &Field<M>, planes: &mut Field<M>) -> Result<(), BackendError>;

    /// Transforms complex lines back along y, without scaling.
    fn inverse(&mut self, lines: &Field<M>, potential: &mut Field<M>) -> Result<(), BackendError>;

    /// All three, on a rank that has the whole grid, where lines and planes are the same array.
    fn solve(
        &mut self,
        charge: &Field<M>,
        green: &Field<M>,
        planes: &mut Field<M>,
        potential: &mut Field<M>,
    ) -> Result<(), BackendError> {
        self.forward(charge, planes)?;
        self.convolve(green, planes)?;
        self.inverse(planes, potential)
    }

    /// The real part of [`forward`](Self::forward) with the first cell of each line halved, which is
    /// half the spectrum of an even line.
    fn green_lines(&mut self, table: &Field<M>, lines: &mut Field<M>) -> Result<(), BackendError>;

    /// The same along x and z of each real plane, times `scale`.
    fn green_planes(&mut self, planes: &Field<M>, scale: f64, green: &mut Field<M>) -> Result<(), BackendError>;
}

/// One rank's share of the work. It transforms its own x along y, and convolves the planes of its own ky.
///
/// Cells are indexed `[own x][y][z]`, lines `[ky][own x][z]`, planes `[own ky][x][z]`, and Green's
/// spectrum `[own ky][kx][kz]`. A complex element is two doubles.
#[derive(Clone, Debug)]
pub struct Share {
    pub(crate) axes: [Axis; 3],
    pub(crate) own_x: usize,
    pub(crate) own_ky: usize,
}

impl Share {
    pub(crate) fn cells(&self) -> usize {
        self.own_x * self.axes[1].cells * self.axes[2].cells
    }

    pub(crate) fn line_elements(&self) -> usize {
        self.axes[1].length * self.own_x * self.axes[2].cells
    }

    pub(crate) fn plane_elements(&self) -> usize {
        self.own_ky * self.axes[0].cells * self.axes[2].cells
    }

    pub(crate) fn green_elements(&self) -> usize {
        self.own_ky * self.axes[0].length * self.axes[2].length
    }
}

/// `count` rows of `width` doubles, whose starts are a pitch apart.
#[derive(Clone, Copy, Debug)]
pub struct Rows {
    pub(crate) count: usize,
    pub(crate) width: usize,
    pub(crate) from_pitch: usize,
    pub(crate) to_pitch: usize,
}

/// A solver for arrays in one backend's memory. On a GPU its calls only queue work.
pub trait Solver {
    /// Where its arrays live.
    type Memory: Memory;

    /// Rebuilds Green's spectrum for new spacings, as when the mesh moves with a beam.
    fn rebuild(&mut self, spacing: [f64; 3]) -> Result<(), Error>;

    /// Writes the φ with ∇²φ = −ρ that vanishes at infinity.
    fn solve(&mut self, charge: &Field<Self::Memory>, potential: &mut Field<Self::Memory>) -> Result<(), Error>;

    /// G at the offsets that equal the indices of this rank's cells.
    fn green_table(&self) -> &Field<Self::Memory>;
}
