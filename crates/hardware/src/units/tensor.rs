//! The operands of the programs in `tensor.cu`, and the CPU's twin of those whose results are exact.

use bytemuck::{Pod, Zeroable};
use rankproof_gpu::WARP;
use rankproof_numerics::Seeded;
use rankproof_report::hardware::Precision;

use super::Program;
use super::float::Float;
use super::reference::of_group;

/// The lanes that share one row of A, or one column of B.
const GROUP: usize = 4;

/// One tensor-core instruction, by the registers that each lane gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub precision: Precision,
    /// The rows of a warp's result, over 8.
    pub row_blocks: usize,
    /// The registers of B.
    pub depth_blocks: usize,
}

/// Which bits of a register are the lane's own random ones, which are common to the warp, and which are set.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct OperandBits {
    own: u64,
    common: u64,
    fixed: u64,
}

impl OperandBits {
    /// Any value of the format. The top bits of the exponent are common to the warp.
    fn any(format: Float) -> Self {
        let common = format.exponent() - 3 * format.exponent_unit();
        Self { own: !common, common, fixed: 0 }
    }

    /// Magnitudes from 1 to 2, with so many bits after the point.
    fn short(format: Float, fraction_bits: u32) -> Self {
        let fraction = format.exponent_unit() - (format.exponent_unit() >> fraction_bits);
        Self { own: format.sign() | fraction, common: 0, fixed: format.one() }
    }

    fn integer(own: u32) -> Self {
        Self { own: own.into(), ..Self::default() }
    }
}

impl Instruction {
    /// The formats of A and B and of C, and the bits after the point that A and B can have for an exact result.
    ///
    /// With f such bits, every term is a multiple of 2⁻²ᶠ, and k products and C sum to less than 4(k + 1). So the
    /// result is exact if 4(k + 1)·2²ᶠ is within 2⁵³ in f64, 2²⁴ in f32, and 2¹⁴ where fp8 is summed.
    fn formats(self) -> Option<(Float, Float, u32)> {
        match self.precision {
            Precision::F64 => Some((Float::F64, Float::F64, 23)),
            Precision::Tf32 => Some((Float::F32, Float::F32, 8)),
            Precision::Bf16 => Some((Float::BF16, Float::F32, 7)),
            Precision::F16 => Some((Float::F16, Float::F32, 8)),
            Precision::Fp8 => Some((Float::E4M3, Float::F32, 3)),
            Precision::Int8 => None,
        }
    }

    /// The bits of A and B, and those of C.
    pub fn operand_bits(self, is_exact: bool) -> [OperandBits; 2] {
        match self.formats() {
            // C stays below 2³⁰, so that no sum overflows.
            None => [OperandBits::integer(!0), OperandBits::integer(!0 >> 2)],
            Some((factor, sum, bits)) if is_exact => {
                [OperandBits::short(factor, bits), OperandBits::short(sum, 2 * bits)]
            }
            Some((factor, sum, _)) => [OperandBits::any(factor), OperandBits::any(sum)],
        }
    }

    /// Lane l has, in each block of 8 rows, row l/4 of A and C and column l/4 of B. Of the row of A and the column
    /// of B it has the (l%4)th register of each block of depth. Of the row of C it has columns 2(l%4) and the next.
    pub fn reference(self, program: &Program, data: Seeded) -> Vec<u32> {
        let (Self { row_blocks, depth_blocks, .. }, [factor, addend]) = (self, self.operand_bits(true));
        let formats = self.formats();
        let word_bits = formats.map_or(32, |(format, ..)| format.word_bits());
        let (mut rows, mut columns) = (vec![Vec::new(); 8 * row_blocks], vec![Vec::new(); 8]);
        of_group::<WARP>(program, data, |own, _, digests| {
            let mut draw = |lane: usize, bits: OperandBits| own[lane].word(word_bits) & bits.own | bits.fixed;
            rows.iter_mut().chain(&mut columns).for_each(Vec::clear);
            // The order of the terms of an exact sum does not matter, so long as A and B agree on it.
            for lane in 0..WARP {
                for register in 0..depth_blocks * row_blocks {
                    self.unpack(draw(lane, factor), &mut rows[register % row_blocks * 8 + lane / GROUP]);
                }
                (0..depth_blocks).for_each(|_| self.unpack(draw(lane, factor), &mut columns[lane / GROUP]));
            }
            for (lane, digest) in digests.iter_mut().enumerate() {
                for register in 0..2 * row_blocks {
                    let row = &rows[register / 2 * 8 + lane / GROUP];
                    let column = &columns[2 * (lane % GROUP) + register % 2];
                    let products: f64 = row.iter().zip(column).map(|(a, b)| a * b).sum();
                    digest.add_word(self.add(products, draw(lane, addend)), word_bits);
                }
            }
        })
    }

    /// Appends the values of a register of A or B.
    fn unpack(self, word: u64, values: &mut Vec<f64>) {
        let Some((format, ..)) = self.formats() else {
            return values.extend((word as u32).to_le_bytes().map(|byte| f64::from(byte as i8)));
        };
        // The magnitude is from 1 to 2, so only the sign and the mantissa are read.
        values.extend(format.shifts().map(|shift| {
            let (bits, width) = (word >> shift, format.mantissa_bits());
            f64::from_bits(bits >> (format.bits - 1) << 63 | 1f64.to_bits() | bits << (64 - width) >> 12)
        }));
    }

    /// The register of D, from that of C.
    fn add(self, products: f64, c: u64) -> u64 {
        match self.precision {
            Precision::Int8 => u64::from((c as i32 + products as i32) as u32),
            Precision::F64 => (products + f64::from_bits(c)).to_bits(),
            _ => ((products + f64::from(f32::from_bits(c as u32))) as f32).to_bits().into(),
        }
    }
}
