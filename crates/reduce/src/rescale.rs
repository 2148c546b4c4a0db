//! The second pass of a reduction whose squares left the range of a double.

use rankproof_numerics::bounds::power_of_two;

use crate::{Kind, Reduction, exp};

/// Beside a result this large, the squares that underflowed do not count.
const LEAST_SAFE_RESULT: f64 = power_of_two(-400);
/// Brings every square that counts into range. A power of two changes no mantissa.
const FACTOR: f64 = power_of_two(600);
/// The same for exponentials. The cells that count lie within a factor of two of ±512, so the shift is exact.
const SHIFT: f64 = 512.0;

/// Each cell f becomes (f + `shift`)·`factor`, which makes the result e^`shift`·`factor` times as large.
#[derive(Clone, Copy, Debug, PartialEq, bytemuck::NoUninit)]
#[repr(C)]
pub struct Rescale {
    pub(crate) shift: f64,
    pub(crate) factor: f64,
}

impl Rescale {
    /// What a second pass needs, if the first gave a `result` that overflow or underflow may have spoiled.
    pub fn after(reduction: Reduction, result: f64) -> Option<Self> {
        let (shift, factor) = match result {
            f64::INFINITY => (-SHIFT, 1.0 / FACTOR),
            ..LEAST_SAFE_RESULT => (SHIFT, FACTOR),
            _ => return None,
        };
        match reduction {
            Reduction::Scalar(Kind::Max | Kind::Min | Kind::Sum) => None,
            _ if reduction.kind() == Kind::RmsExp => Some(Self { shift, factor: 1.0 }),
            _ => Some(Self { shift: 0.0, factor }),
        }
    }

    #[inline(always)]
    pub(crate) fn apply(self, cell: f64) -> f64 {
        (cell + self.shift) * self.factor
    }

    pub(crate) fn undo(self, result: f64) -> f64 {
        result * exp(-self.shift) / self.factor
    }
}
