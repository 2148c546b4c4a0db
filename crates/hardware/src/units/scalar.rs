//! The CPU's twins of the programs in `scalar.cu`.

use rankproof_gpu::WARP;
use rankproof_numerics::Seeded;

use super::float::Float;
use super::reference::{Digest, Random, of_group, of_lanes};
use super::{Program, THREADS};

pub fn floats(program: &Program, data: Seeded, format: Float) -> Vec<u32> {
    let (bits, sign, unit, exponent, one) =
        (format.word_bits(), format.sign(), format.exponent_unit(), format.exponent(), format.one());
    let finite = |word: u64| word ^ (((word & exponent) + unit) & sign) >> 1;
    of_lanes(program, data, |own, digest| {
        let (a, c) = (finite(own.word(bits)), finite(own.word(bits)));
        let spread = own.word(bits) & (!exponent | (7 * unit));
        let b = finite(c.wrapping_sub(a).wrapping_add(one - 4 * unit).wrapping_add(spread));
        // The last two are a + c and a·b.
        let operations = [[a, b, c], [a, b, c ^ sign], [a, c, b], [b, c, a], [a, one, c], [a, b, sign]];
        for &[a, b, c] in &operations[..if format == Float::BF16 { 4 } else { 6 }] {
            digest.add_word(format.fma(a, b, c), bits);
        }
    })
}

pub fn integers(program: &Program, data: Seeded) -> Vec<u32> {
    of_lanes(program, data, |own, digest| {
        let (a, b, c) = (own.next(), own.next(), own.next());
        let joined = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        let signed_byte = |word: u32, byte: u32| i32::from((word >> (8 * byte)) as i8);
        digest.add(c.wrapping_add_signed((0..4).map(|byte| signed_byte(a, byte) * signed_byte(b, byte)).sum()));
        digest.add_word((u64::from(a) * u64::from(b)).wrapping_add(joined(c, a)), 64);
        digest.add(((i64::from(b as i32) * i64::from(c as i32)) >> 32) as u32);
        digest.add(a.count_ones());
        digest.add(b.reverse_bits());
        digest.add((c >> (a % 32)).leading_zeros());
        digest.add((joined(b, a) >> (c % 32)) as u32);
        let bytes = joined(b, a).to_le_bytes();
        digest.add(u32::from_le_bytes([0, 4, 8, 12].map(|shift| bytes[(c >> shift) as usize % 8])));
        digest.add((a as i32).min(b as i32) as u32);
        digest.add(a & b | !a & c);
    })
}

pub fn shuffles(program: &Program, data: Seeded) -> Vec<u32> {
    of_group::<WARP>(program, data, |own, common, digests| {
        let values = own.each_mut().map(Random::next);
        let distance = common.next() as usize % WARP;
        let ballot = (0..WARP).map(|lane| values[lane] >> 31 << lane).sum();
        for (lane, digest) in digests.iter_mut().enumerate() {
            let sources =
                [own[lane].next() as usize % WARP, lane ^ distance, lane.wrapping_sub(distance), lane + distance];
            // A lane whose source lies outside the warp keeps its own value.
            sources.into_iter().for_each(|source| digest.add(*values.get(source).unwrap_or(&values[lane])));
            digest.add(ballot);
        }
    })
}

pub fn shared_memory(program: &Program, data: Seeded, words: usize) -> Vec<u32> {
    of_group::<THREADS>(program, data, |_, common, digests| {
        let contents = Seeded::from_key(common.next().into());
        for inverted_bits in [0, !0] {
            for index in 0..words {
                digests[index % THREADS].add(contents.bits(words - 1 - index) as u32 ^ inverted_bits);
            }
        }
    })
}

pub fn atomics(program: &Program, data: Seeded) -> Vec<u32> {
    of_group::<WARP>(program, data, |own, _, digests| {
        let operands = own.each_mut().map(|own| [own.next(), own.next(), own.next()]);
        let warp_sum = operands.iter().fold(0, |sum: u32, [_, _, c]| sum.wrapping_add(*c));
        for (lane, digest) in digests.iter_mut().enumerate() {
            for _in_shared_and_in_global_memory in 0..2 {
                on_own_word(operands[lane], digest);
                digest.add(if lane == 0 { warp_sum } else { 0 });
            }
        }
    })
}

/// Each operation returns what the word held before it.
fn on_own_word([a, b, c]: [u32; 3], digest: &mut Digest) {
    let added = a.wrapping_add(b);
    let larger = (added ^ c).max(a);
    let smaller = (larger | b).min(c);
    let swapped = if smaller == c { a } else { smaller };
    [a, added, added ^ c, larger, larger | b, smaller, swapped, swapped & b]
        .into_iter()
        .for_each(|word| digest.add(word));
}
