use xxhash_rust::xxh3::xxh3_64_with_seed;

/// An endless array of random data that depends on the seed, a name and the index alone, so that any
/// rank can make any part of it. `seeded.cuh` in `rankproof-gpu` gives the same values on a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seeded {
    key: u64,
}

impl Seeded {
    /// The array called `name` in the run with this seed.
    pub fn new(seed: u64, name: &str) -> Self {
        Self { key: xxh3_64_with_seed(name.as_bytes(), seed) }
    }

    /// An independent array for each `index`, such as one for each row.
    pub fn child(self, index: usize) -> Self {
        Self { key: self.bits(index) }
    }

    /// What a kernel needs to make the same values.
    pub fn key(self) -> u64 {
        self.key
    }

    /// The array whose [`key`](Self::key) this is.
    pub fn from_key(key: u64) -> Self {
        Self { key }
    }

    /// 64 uniform bits.
    #[inline(always)]
    pub fn bits(self, index: usize) -> u64 {
        scramble(self.key, index as u64)
    }

    /// A uniform value in (0, 1].
    #[inline(always)]
    pub fn uniform(self, index: usize) -> f64 {
        ((self.bits(index) >> 11) + 1) as f64 / (1u64 << 53) as f64
    }

    /// A value of either sign with a random full mantissa and a magnitude in [1/16, 1).
    #[inline(always)]
    pub fn real(self, index: usize) -> f64 {
        const SIGN_AND_FOUR_BINADES: u64 = 1 << 63 | ((1 << 54) - 1);
        f64::from_bits((self.bits(index) & SIGN_AND_FOUR_BINADES) + 0.0625f64.to_bits())
    }

    /// An integer of either sign with a magnitude in [2, 2^`width`), for a `width` from 2 to 53.
    #[inline(always)]
    pub fn integer(self, index: usize, width: u32) -> f64 {
        let bits = self.bits(index);
        let magnitude = (bits & ((1 << width) - 1)).max(2) as i64 as f64;
        if bits >> 63 == 1 { -magnitude } else { magnitude }
    }
}

/// Output `index` of the SplitMix64 generator started at `key`. It is one-to-one in `key`.
#[inline(always)]
pub(crate) fn scramble(key: u64, index: u64) -> u64 {
    let state = key.wrapping_add(index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let state = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let state = (state ^ state >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    state ^ state >> 31
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_never_zero_or_one() {
        let data = Seeded::new(1, "x");
        for index in 0..10_000 {
            assert!((0.0625..1.0).contains(&data.real(index).abs()));
            assert!([2.0, 3.0].contains(&data.integer(index, 2).abs()));
        }
    }

    #[test]
    fn seed_and_name_both_matter() {
        let first = Seeded::new(1, "x").bits(0);
        assert_ne!(first, Seeded::new(2, "x").bits(0));
        assert_ne!(first, Seeded::new(1, "y").bits(0));
    }
}
