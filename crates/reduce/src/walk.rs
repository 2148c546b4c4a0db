//! How `reduce.cu` finds a cell from its number, in 32-bit arithmetic and without a division.

use crate::Block;

/// The most cells, and elements from the first to the last, of one launch.
const MOST: usize = 1 << 31;

/// Cell n lies n strides from the first, plus a gap for each row and each plane before it. Gaps can
/// be negative, so the sum wraps around.
#[derive(Clone, Copy, Debug, bytemuck::NoUninit)]
#[repr(C)]
pub(crate) struct Walk {
    cells: u32,
    stride: u32,
    row_gap: u32,
    plane_gap: u32,
    row_cells: Divisor,
    plane_cells: Divisor,
}

/// Granlund and Montgomery's: for n < 2³¹, s = ⌈log₂d⌉ and m = ⌈2³¹⁺ˢ/d⌉, ⌊n/d⌋ is ⌊n·m/2³¹⁺ˢ⌋.
#[derive(Clone, Copy, Debug, bytemuck::NoUninit)]
#[repr(C)]
struct Divisor {
    multiplier: u32,
    shift: u32,
}

impl Walk {
    /// None if `block` is too large for one launch.
    pub fn of(block: &Block) -> Option<Self> {
        let ([_, rows, columns], [plane_stride, row_stride, stride]) = (block.extents, block.strides);
        (block.cells().max(block.span() - block.first) <= MOST).then(|| Self {
            cells: block.cells() as u32,
            stride: stride as u32,
            row_gap: row_stride.wrapping_sub(columns * stride) as u32,
            plane_gap: plane_stride.wrapping_sub(rows * row_stride) as u32,
            row_cells: Divisor::new(columns.max(1)),
            plane_cells: Divisor::new(rows * columns.max(1)),
        })
    }
}

impl Divisor {
    fn new(divisor: usize) -> Self {
        let shift = divisor.next_power_of_two().ilog2();
        Self { multiplier: (MOST << shift).div_ceil(divisor) as u32, shift }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn a_divisor_divides_exactly(bits in 0..32u32, divisor in 0..MOST, number in 0..MOST) {
            let divisor = (divisor >> bits) + 1usize;
            let Divisor { multiplier, shift } = Divisor::new(divisor);
            for number in [number, number / divisor * divisor, MOST / divisor * divisor - 1] {
                prop_assert_eq!((number * multiplier as usize) >> (31 + shift), number / divisor);
            }
        }
    }
}
