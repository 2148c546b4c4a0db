use std::f64::consts::PI;
use std::fmt;
use std::ops::{Range, RangeInclusive};

use crate::Error;

/// The cells with these indices on each axis.
pub type Block = [Range<usize>; 3];

/// A box of equal cells. Its arrays are in C order: the axes are x, y and z, and z is contiguous.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mesh {
    shape: [usize; 3],
    spacing: [f64; 3],
}

impl Mesh {
    /// The most cells along one axis.
    pub const LONGEST_AXIS: usize = 1 << 20;
    /// The spacings whose powers stay well inside the range of a double.
    pub const SPACINGS: RangeInclusive<f64> = 1e-30..=1e30;

    /// So many cells along each axis, with centres so far apart.
    pub fn new(shape: [usize; 3], spacing: [f64; 3]) -> Result<Self, Error> {
        if let Some(cells) = shape.iter().find(|cells| !(1..=Self::LONGEST_AXIS).contains(cells)) {
            return Err(Error::Invalid(format!("an axis has {cells} cells, but needs 1 to {}", Self::LONGEST_AXIS)));
        }
        match spacing.into_iter().find(|h| !Self::SPACINGS.contains(h)) {
            None => Ok(Self { shape, spacing }),
            Some(h) if h > 0.0 => Err(Error::Invalid(format!(
                "the spacing {h:e} is outside {:e} to {:e}; choose another unit of length",
                Self::SPACINGS.start(),
                Self::SPACINGS.end()
            ))),
            Some(h) => Err(Error::Invalid(format!("the spacing {h} is not positive"))),
        }
    }

    /// The cells along each axis.
    pub fn shape(&self) -> [usize; 3] {
        self.shape
    }

    /// The edges of a cell.
    pub fn spacing(&self) -> [f64; 3] {
        self.spacing
    }

    /// The number of cells.
    pub fn cells(&self) -> usize {
        self.shape.iter().product()
    }

    /// All cells of these planes along x.
    pub fn slab(&self, planes: Range<usize>) -> Block {
        [planes, 0..self.shape[1], 0..self.shape[2]]
    }

    /// V/4π, which turns Σ G·ρ into φ.
    pub(crate) fn coupling(&self) -> f64 {
        self.spacing.iter().product::<f64>() / (4.0 * PI)
    }
}

impl fmt::Display for Mesh {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let ([nx, ny, nz], [hx, hy, hz]) = (self.shape, self.spacing);
        write!(formatter, "{nx}x{ny}x{nz}")?;
        if self.spacing == [1.0; 3] { Ok(()) } else { write!(formatter, ", spacing {hx:?},{hy:?},{hz:?}") }
    }
}

/// It panics on a block that reaches past every mesh, so the count cannot wrap.
pub(crate) fn cells_in(block: &Block) -> usize {
    assert!(
        block.iter().all(|axis| axis.is_empty() || axis.end <= Mesh::LONGEST_AXIS),
        "the block lies outside every mesh"
    );
    block.iter().map(Range::len).product()
}

/// The indices of element `index` of a block in C order.
pub(crate) fn cell_of(block: &Block, index: usize) -> [usize; 3] {
    let [x, y, z] = block;
    [x.start + index / z.len() / y.len(), y.start + index / z.len() % y.len(), z.start + index % z.len()]
}

/// Where each row of `block` lies in an array of this shape.
pub(crate) fn rows_of(block: &Block, shape: [usize; 3]) -> impl Iterator<Item = Range<usize>> + use<> {
    let [x, y, z] = block.clone();
    let starts = x.flat_map(move |x| y.clone().map(move |y| (x * shape[1] + y) * shape[2]));
    starts.map(move |start| start + z.start..start + z.end).filter(|row| !row.is_empty())
}

/// Copies `values`, which are those of `block`, to their places in `grid`.
pub(crate) fn place(values: &[f64], block: &Block, shape: [usize; 3], grid: &mut [f64]) {
    for (row, values) in rows_of(block, shape).zip(values.chunks(block[2].len().max(1))) {
        grid[row].copy_from_slice(values);
    }
}

/// The reverse of [`place`].
pub(crate) fn extract(grid: &[f64], block: &Block, shape: [usize; 3], values: &mut [f64]) {
    for (row, values) in rows_of(block, shape).zip(values.chunks_mut(block[2].len().max(1))) {
        values.copy_from_slice(&grid[row]);
    }
}
