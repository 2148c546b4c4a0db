//! The CPU's twin of `program.cuh`.

use std::array;

use rankproof_gpu::WARP;
use rankproof_numerics::Seeded;

use super::Program;

pub struct Random(u32);

impl Random {
    /// The stream of the lane with this number.
    pub fn own(data: Seeded, lane: usize) -> Self {
        Self(data.bits(lane) as u32)
    }

    /// The stream that all lanes have in common.
    pub fn common(data: Seeded) -> Self {
        Self::own(data, WARP)
    }

    pub fn next(&mut self) -> u32 {
        self.0 = self.0.wrapping_mul(747_796_405).wrapping_add(2_891_336_453);
        self.0 ^ self.0 >> 16
    }

    /// A word of 32 or 64 bits.
    pub fn word(&mut self, bits: u32) -> u64 {
        (0..bits / 32).fold(0, |high, _| high << 32 | u64::from(self.next()))
    }
}

#[derive(Clone, Copy, Default)]
pub struct Digest(u32);

impl Digest {
    pub fn add(&mut self, word: u32) {
        self.0 = self.0.rotate_left(13).wrapping_mul(0x9e37_79b1).wrapping_add(word);
    }

    /// A word of 32 or 64 bits.
    pub fn add_word(&mut self, word: u64, bits: u32) {
        (0..bits / 32).for_each(|half| self.add((word >> (32 * half)) as u32));
    }
}

/// The digests of a warp whose lanes work alone, and pass their streams on after each repeat.
pub fn of_lanes(program: &Program, data: Seeded, step: impl Fn(&mut Random, &mut Digest)) -> Vec<u32> {
    let streams: [Digest; WARP] = array::from_fn(|lane| {
        let (mut own, mut digest) = (Random::own(data, lane), Digest::default());
        (0..program.steps).for_each(|_| step(&mut own, &mut digest));
        digest
    });
    (0..WARP).map(|lane| over_repeats(program, |repeat| streams[(lane + repeat) % WARP])).collect()
}

/// The digests of `THREADS` that work together. `step` gets each lane's stream and the common one.
pub fn of_group<const THREADS: usize>(
    program: &Program,
    data: Seeded,
    mut step: impl FnMut(&mut [Random; WARP], &mut Random, &mut [Digest; THREADS]),
) -> Vec<u32> {
    let (mut own, mut common) = (array::from_fn(|lane| Random::own(data, lane)), Random::common(data));
    let mut digests = [Digest::default(); THREADS];
    (0..program.steps).for_each(|_| step(&mut own, &mut common, &mut digests));
    digests.iter().map(|&digest| over_repeats(program, |_| digest)).collect()
}

fn over_repeats(program: &Program, digest: impl Fn(usize) -> Digest) -> u32 {
    let mut total = Digest::default();
    (0..program.repeats as usize).for_each(|repeat| total.add(digest(repeat).0));
    total.0
}
