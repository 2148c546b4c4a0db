//! G against values that mpmath computed with 40 digits, and against the reference everywhere.

use proptest::prelude::*;
use rankproof_numerics::{Comparison, Memory};
use rankproof_poisson::reference::Green;
use rankproof_poisson::{Block, Cpu, Cuda, Device, Kernels};

fn known_values() -> Vec<([usize; 3], [f64; 3], f64)> {
    let parse = |line: &str| {
        let numbers: Vec<f64> = line.split('\t').map(|number| number.parse().unwrap()).collect();
        ([0, 1, 2].map(|d| numbers[d] as usize), [3, 4, 5].map(|d| numbers[d]), numbers[6])
    };
    include_str!("../../data/greens.tsv").lines().skip(1).map(parse).collect()
}

fn table<K: Kernels>(kernels: &K, block: &Block, spacing: [f64; 3]) -> Vec<f64> {
    let memory = kernels.memory();
    let mut table = memory.upload(&vec![f64::NAN; block.iter().map(|range| range.len()).product()]).unwrap();
    kernels.green(block, spacing, &mut table).unwrap();
    memory.download(&table).unwrap()
}

fn assert_known_values(green: impl Fn([usize; 3], [f64; 3]) -> f64) {
    assert_eq!(known_values().len(), 18);
    for (offset, spacing, exact) in known_values() {
        let error = (green(offset, spacing) / exact - 1.0).abs();
        assert!(error <= 1e-12, "{offset:?} on {spacing:?} is off by {error:e}");
    }
}

fn check_backend<K: Kernels>(kernels: &K) {
    assert_known_values(|offset, spacing| table(kernels, &offset.map(|index| index..index + 1), spacing)[0]);

    // Rows along z cross from each way of computing G to the next.
    let edge = prop_oneof![Just(1.0), 0.1..10.0, (-30.0..30.0).prop_map(|power| 10f64.powf(power))];
    let start = prop_oneof![0..4usize, 0..70usize];
    proptest!(|(spacing in [edge.clone(), edge.clone(), edge], x in start.clone(), y in start)| {
        let (values, green) = (table(kernels, &[x..x + 2, y..y + 2, 0..70], spacing), Green::new(spacing));
        let comparison = Comparison::within(&values, |n| green.at([x + n / 140, y + n / 70 % 2, n % 70]));
        prop_assert!(comparison.passed() && values.iter().all(|value| *value > 0.0), "{comparison:?}");
    });
}

#[test]
fn the_reference_has_the_known_values() {
    assert_known_values(|offset, spacing| Green::new(spacing).at(offset).0);
}

#[test]
fn tables_have_the_known_values_and_meet_their_bound() {
    check_backend(&Cpu);
}

#[test]
#[should_panic = "the block lies outside every mesh"]
fn a_block_whose_cell_count_would_wrap_to_zero_is_refused() {
    Cpu.green(&[0..1 << 32, 0..1 << 32, 0..1], [1.0; 3], &mut []).unwrap();
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_tables_have_the_known_values_and_meet_their_bound() {
    let _shared = crate::GPU.read();
    check_backend(&Cuda::new(&Device::open(0).unwrap()).unwrap());
}
