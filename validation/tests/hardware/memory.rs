use std::time::Duration;

use proptest::prelude::*;
use rankproof_gpu::Device;
use rankproof_hardware::Planted;
use rankproof_hardware::memory::{self, Chunks, DeviceChunks, Plan};
use rankproof_report::hardware::{MemoryTest, Part};

use crate::simulated::{MemoryFault, SimulatedMemory};

const QUICK: Plan = Plan { classic_patterns: false, retention: None };
const FULL: Plan = Plan { classic_patterns: true, retention: Some(Duration::from_millis(1)) };

fn run(chunks: &mut impl Chunks, plan: Plan, planted: Option<Planted>) -> MemoryTest {
    memory::test(chunks, plan, 1, planted, &mut || {}).unwrap()
}

fn parts(plan: Plan, fault: MemoryFault) -> Vec<Part> {
    run(&mut SimulatedMemory::new(Some(fault)), plan, None).mismatches.into_iter().map(|wrong| wrong.part).collect()
}

fn at(word: usize, bits: u64) -> Part {
    Part::Memory { memory_offset: 8 * word as u64, bits: format!("{bits:#x}") }
}

#[test]
fn sound_memory_passes_with_every_word_read_in_each_pattern() {
    for (plan, reads) in [(QUICK, 5), (FULL, 29)] {
        let mut memory = SimulatedMemory::new(None);
        let test = run(&mut memory, plan, None);
        assert_eq!((test.tested_bytes, test.total_bytes, test.mismatches), (4944, 5000, vec![]));
        assert_eq!(memory.reads.iter().min(), Some(&reads));
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(32))]

    #[test]
    fn a_stuck_bit_is_named(word in 0..SimulatedMemory::WORDS, bit in 0..64u32, at_one: bool) {
        prop_assert_eq!(parts(QUICK, MemoryFault::Stuck { word, bit, at_one }), [at(word, 1 << bit)]);
    }

    #[test]
    fn two_addresses_of_one_cell_are_caught(word in 0..SimulatedMemory::WORDS, distance in 1..SimulatedMemory::WORDS) {
        let other = (word + distance) % SimulatedMemory::WORDS;
        let [Part::Memory { memory_offset, .. }] = parts(QUICK, MemoryFault::Alias { word, other })[..] else { panic!() };
        prop_assert_eq!(memory_offset, 8 * word.min(other) as u64);
    }
}

#[test]
fn one_wrong_read_fails_though_all_others_are_right() {
    // The last three reads are those of the cache.
    for read in 0..8 {
        assert_eq!(parts(QUICK, MemoryFault::Once { word: 300, read }), [at(300, 4)]);
    }
}

#[test]
fn a_bad_copy_is_caught_by_the_block_moves() {
    assert_eq!(parts(FULL, MemoryFault::BadCopy { word: 617 }), [at(617, 1)]);
}

#[test]
fn a_planted_flip_is_found_where_it_was_planted() {
    let test = run(&mut SimulatedMemory::new(None), QUICK, Some(Planted::Bitflip));
    assert_eq!(test.mismatches[0].to_string(), "wrong bits 0x1 in memory at offset 3072");
    assert_eq!(
        test.mismatches[0].detail,
        "own addresses: expected 0x0000000000000c00, found 0x0000000000000c01; wrong words: 1"
    );
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_memory_passes_and_shows_a_planted_flip() {
    let device = Device::open(0).unwrap();
    let mut chunks = DeviceChunks::allocate(&device, (1 << 30) + (6 << 20)).unwrap();
    assert_eq!(run(&mut chunks, FULL, None).mismatches, []);
    assert_eq!(run(&mut chunks, QUICK, Some(Planted::Bitflip)).mismatches[0].part, at((1 << 27) + (3 << 17), 1));
}
