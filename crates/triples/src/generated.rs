use std::ops::Range;

use rankproof_numerics::bounds::exact_integer_bits;
use rankproof_numerics::{Seeded, threads};

use crate::inputs::indices_in;
use crate::{Inputs, Shape, Tensor};

/// Random [`Inputs`] of any size that take no memory: an element follows from the seed and its indices.
///
/// t2 and v_pphh have their pair symmetry, and eps_occ < 0 < eps_vir. v_ppph and v_hhhp have no
/// symmetry, which would hide swapped indices.
#[derive(Clone, Copy, Debug)]
pub struct Generated {
    shape: Shape,
    seed: u64,
    integer_bits: Option<u32>,
}

impl Generated {
    /// Values with full mantissas.
    pub fn reals(shape: Shape, seed: u64) -> Self {
        Self { shape, seed, integer_bits: None }
    }

    /// The widest integers for which W is exact in f64.
    pub fn integers(shape: Shape, seed: u64) -> Self {
        Self { shape, seed, integer_bits: Some(exact_integer_bits(6 * (shape.no + shape.nv))) }
    }

    #[inline(always)]
    fn element(&self, tensor: Tensor, data: Seeded, [p, q, r, s]: [usize; 4]) -> f64 {
        // No index needs more than 16 bits.
        let (left, right) = (p << 16 | r, q << 16 | s);
        let symmetric = matches!(tensor, Tensor::T2 | Tensor::VPphh);
        let index = if symmetric { left.min(right) << 32 | left.max(right) } else { left << 32 | right };
        let value = self.integer_bits.map_or_else(|| data.real(index), |bits| data.integer(index, bits));
        match tensor {
            Tensor::EpsOcc => -value.abs(),
            Tensor::EpsVir => value.abs(),
            _ => value,
        }
    }
}

impl Inputs for Generated {
    fn dimensions(&self, tensor: Tensor) -> Vec<usize> {
        tensor.dimensions(self.shape)
    }

    fn is_generated(&self) -> bool {
        true
    }

    fn read_into(&self, tensor: Tensor, block: &[Range<usize>], values: &mut [f64]) {
        let data = Seeded::new(self.seed, tensor.into());
        let line_length = block[block.len() - 1].len().max(1);
        threads::for_pieces(values, threads::LIGHT_WORK.next_multiple_of(line_length), |first, piece| {
            threads::vectorized(
                #[inline(always)]
                || {
                    for (number, line) in piece.chunks_mut(line_length).enumerate() {
                        let [p, q, r, first_s] = indices_in(block, first + number * line_length);
                        for (s, value) in line.iter_mut().enumerate() {
                            *value = self.element(tensor, data, [p, q, r, first_s + s]);
                        }
                    }
                },
            )
        });
    }
}
