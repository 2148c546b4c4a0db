use std::collections::BTreeSet;
use std::time::Duration;

use rankproof_hardware::Planted;
use rankproof_hardware::stress::{Load, Stress};
use rankproof_report::hardware::{Part, Precision, StressTest};

use crate::simulated::{MemoryFault, SimulatedMemory, SimulatedMultiplier, SimulatedSensors};

type Simulated = Load<SimulatedMultiplier, SimulatedMemory>;

fn sound() -> Simulated {
    Load { multiplier: SimulatedMultiplier::default(), chunks: SimulatedMemory::new(None) }
}

fn run(load: &mut Simulated, duration: Duration, planted: Option<Planted>) -> StressTest {
    Stress::default().run(load, &SimulatedSensors::healthy(), duration, 1, planted, &mut |_| {}).unwrap()
}

#[test]
fn the_shortest_test_rotates_the_types_on_new_data_and_reads_the_sensors() {
    let mut load = sound();
    let test = run(&mut load, Duration::ZERO, None);
    let products = &load.multiplier.products;
    assert_eq!((test.rounds as usize, test.limit_watts, test.mismatches), (products.len(), Some(700.0), vec![]));
    let rotation = [Precision::F64, Precision::Bf16, Precision::Fp8].into_iter().cycle();
    assert!(products.iter().map(|product| product.precision).eq(rotation.take(products.len())));
    let keys: BTreeSet<_> = products.iter().flat_map(|product| [product.a.key(), product.b.key()]).collect();
    assert_eq!(keys.len(), 2 * products.len());
    assert!(test.samples.iter().filter(|sample| sample.steady && sample.reading.celsius == Some(61)).count() >= 3);
}

#[test]
fn one_wrong_element_in_a_late_round_ends_the_test() {
    let mut load = sound();
    load.multiplier.fault = Some(|round, _, c| c[100] += f64::from(round == 40));
    let test = run(&mut load, Duration::from_hours(1), None);
    assert_eq!((test.rounds, &test.mismatches[0].part), (41, &Part::Product { product: Precision::Bf16 }));
}

#[test]
fn the_memory_beside_the_products_is_checked() {
    let mut load = Load { chunks: SimulatedMemory::new(Some(MemoryFault::Once { word: 600, read: 5 })), ..sound() };
    let test = run(&mut load, Duration::from_hours(1), None);
    assert_eq!(test.mismatches[0].part, Part::Memory { memory_offset: 4800, bits: "0x4".into() });
}

#[test]
fn a_planted_flip_is_caught() {
    let test = run(&mut sound(), Duration::ZERO, Some(Planted::Bitflip));
    assert_eq!(test.mismatches[0].part, Part::Product { product: Precision::F64 });
}

#[test]
fn a_second_run_has_new_data_and_adds_to_the_record_of_the_first() {
    let (mut stress, mut loads) = (Stress::default(), [sound(), sound()]);
    let [first, second] = loads
        .each_mut()
        .map(|load| stress.run(load, &SimulatedSensors::healthy(), Duration::ZERO, 1, None, &mut |_| {}).unwrap());
    assert_ne!(loads[0].multiplier.products[0], loads[1].multiplier.products[0]);
    assert_eq!(second.rounds, first.rounds + loads[1].multiplier.products.len() as u64);
    assert!(second.samples.starts_with(&first.samples) && second.samples.len() > first.samples.len());
    assert!(second.samples.is_sorted_by_key(|sample| sample.seconds));
}
