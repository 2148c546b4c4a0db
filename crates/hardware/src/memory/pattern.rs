use bytemuck::{Pod, Zeroable};
use rankproof_numerics::Seeded;

/// The words of one chunk, as a function of their index. `memory.cu` has its twin.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Pattern {
    is_random: u64,
    key: u64,
    stride: u64,
    inverted_bits: u64,
}

impl Pattern {
    /// `first`, `first + stride`, and so on.
    pub(crate) fn counting(first: u64, stride: u64) -> Self {
        Self { key: first, stride, ..Self::default() }
    }

    pub(crate) fn random(data: Seeded) -> Self {
        Self { is_random: 1, key: data.key(), ..Self::default() }
    }

    pub(crate) fn inverse(self) -> Self {
        Self { inverted_bits: !self.inverted_bits, ..self }
    }

    /// The word at this index of the chunk.
    pub fn word(&self, index: usize) -> u64 {
        let plain = match self.is_random {
            0 => self.key + index as u64 * self.stride,
            _ => Seeded::from_key(self.key).bits(index),
        };
        plain ^ self.inverted_bits
    }
}
