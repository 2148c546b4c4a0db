//! The floating-point formats, as bits in a register.

use half::{bf16, f16};

/// A sign, an exponent and a mantissa, from the top of `bits` down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Float {
    pub bits: u32,
    exponent_bits: u32,
}

impl Float {
    pub const F64: Self = Self { bits: 64, exponent_bits: 11 };
    pub const F32: Self = Self { bits: 32, exponent_bits: 8 };
    pub const F16: Self = Self { bits: 16, exponent_bits: 5 };
    pub const BF16: Self = Self { bits: 16, exponent_bits: 8 };
    pub const E4M3: Self = Self { bits: 8, exponent_bits: 4 };

    /// The width of a register, which holds several values of a narrow format.
    pub fn word_bits(self) -> u32 {
        self.bits.max(32)
    }

    pub fn mantissa_bits(self) -> u32 {
        self.bits - 1 - self.exponent_bits
    }

    /// Where each value of a register starts.
    pub fn shifts(self) -> impl Iterator<Item = u32> {
        (0..self.word_bits()).step_by(self.bits as usize)
    }

    /// The sign bit of each value of a register.
    pub fn sign(self) -> u64 {
        self.exponent_unit() << self.exponent_bits
    }

    /// The lowest bit of each exponent.
    pub fn exponent_unit(self) -> u64 {
        self.shifts().map(|shift| 1 << (shift + self.mantissa_bits())).sum()
    }

    /// All bits of each exponent.
    pub fn exponent(self) -> u64 {
        self.sign() - self.exponent_unit()
    }

    /// A register full of ones.
    pub fn one(self) -> u64 {
        (self.sign() >> 1) - self.exponent_unit()
    }

    /// a·b + c for each value of the registers, rounded once to nearest.
    pub fn fma(self, a: u64, b: u64, c: u64) -> u64 {
        let halves = |widen: fn(u16) -> f64, narrow: fn(f32) -> u16| {
            let half = |shift: u32| {
                let [a, b, c] = [a, b, c].map(|word| widen((word >> shift) as u16));
                u64::from(narrow(add_rounding_to_odd(a * b, c))) << shift
            };
            half(0) | half(16)
        };
        let single = |word: u64| f32::from_bits(word as u32);
        match self {
            Self::F64 => f64::from_bits(a).mul_add(f64::from_bits(b), f64::from_bits(c)).to_bits(),
            Self::F32 => single(a).mul_add(single(b), single(c)).to_bits().into(),
            Self::F16 => halves(|bits| f16::from_bits(bits).to_f64(), |value| f16::from_f32(value).to_bits()),
            Self::BF16 => halves(|bits| bf16::from_bits(bits).to_f64(), |value| bf16::from_f32(value).to_bits()),
            _ => unreachable!("only tensor cores compute in fp8"),
        }
    }
}

/// x + y as an f32 whose last bit is set if the sum is inexact. Rounding that to 16 bits is the same as rounding
/// the exact sum.
fn add_rounding_to_odd(x: f64, y: f64) -> f32 {
    let sum = x + y;
    let y_in_sum = sum - x;
    let lost = (x - (sum - y_in_sum)) + (y - y_in_sum);
    let nearest = sum as f32;
    match (sum - f64::from(nearest)) + lost {
        rest if rest == 0.0 || nearest.to_bits() % 2 == 1 => nearest,
        rest if rest > 0.0 => nearest.next_up(),
        _ => nearest.next_down(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_masks_are_those_of_ieee_754() {
        assert_eq!((Float::F64.one(), Float::F32.one()), (1f64.to_bits(), 1f32.to_bits().into()));
        assert_eq!((Float::F16.one(), Float::BF16.exponent()), (0x3c00_3c00, 0x7f80_7f80));
        assert_eq!((Float::E4M3.one(), Float::E4M3.sign()), (0x3838_3838, 0x8080_8080));
    }

    #[test]
    fn a_tie_is_broken_by_an_addend_far_below_it() {
        // 1.5 · (1 + 2⁻⁷) lies halfway between 0x3fc1 and 0x3fc2.
        let (tiny, minus) = (0x0001, 0x8000);
        let results = [0, tiny, minus | tiny].map(|c| Float::BF16.fma(0x3fc0, 0x3f81, c));
        assert_eq!(results, [0x3fc2, 0x3fc2, 0x3fc1]);
    }

    #[test]
    fn halves_overflow_and_underflow_apart() {
        let (largest, smallest, two, half) = (0x7bff, 0x0001, 0x4000, 0x3800);
        assert_eq!(Float::F16.fma(largest << 16 | smallest, two << 16 | half, 0), 0x7c00_0000);
        assert_eq!(Float::BF16.fma(0x7f7f_0003, 0xff7f_3f00, 0), 0xff80_0002);
    }
}
