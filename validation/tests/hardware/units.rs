use rankproof_gpu::Device;
use rankproof_hardware::Planted;
use rankproof_hardware::units::{self, DeviceMultiprocessors, Multiprocessors, Program};
use rankproof_numerics::Seeded;
use rankproof_report::hardware::{Part, Unit, UnitTest};

use crate::simulated::SimulatedMultiprocessors;

fn run(gpu: &mut impl Multiprocessors, only: Option<Unit>, planted: Option<Planted>) -> UnitTest {
    units::test(gpu, |unit| only.is_none_or(|only| only == unit), 1, 1, planted, &mut || {}).unwrap()
}

fn parts(test: UnitTest) -> Vec<Part> {
    test.mismatches.into_iter().map(|wrong| wrong.part).collect()
}

fn part(unit: Unit, multiprocessor: Option<u32>, lanes: &[u32]) -> Part {
    Part::Unit { unit, multiprocessor, lanes: lanes.into() }
}

#[test]
fn each_generation_has_its_units_tested() {
    let tensor_units = |architecture| {
        let test =
            run(&mut SimulatedMultiprocessors { architecture, ..SimulatedMultiprocessors::with(&[]) }, None, None);
        assert_eq!((test.tested_multiprocessors, test.mismatches), (7, vec![]));
        let names: Vec<_> = test.units.iter().map(Unit::to_string).collect();
        assert_eq!(names[..8].join(" "), "f64 f32 f16 int sfu shared shuffle atomic");
        names[8..].join(" ").replace("mma-", "")
    };
    let all = "f64 tf32 bf16 f16 fp8 int8";
    assert_eq!([70, 75, 80, 90, 120].map(tensor_units), ["f16", "f16 int8", "f64 tf32 bf16 f16 int8", all, all]);
}

#[test]
fn a_fault_in_any_unit_is_named_with_its_multiprocessor_and_lanes() {
    for unit in run(&mut SimulatedMultiprocessors::with(&[]), None, None).units {
        // The vote must not side with the first warp.
        let mut gpu = SimulatedMultiprocessors::with(&[(unit, 0, 9), (unit, 77, 1023), (unit, 77, 32)]);
        assert_eq!(parts(run(&mut gpu, None, None)), [part(unit, Some(0), &[9]), part(unit, Some(77), &[0, 31])]);
    }
}

#[test]
fn a_fault_that_all_multiprocessors_share_differs_from_the_cpu_and_names_none() {
    let mut gpu = SimulatedMultiprocessors::with(&[]);
    let every_warp = |&number| (0..32).map(move |warp| (Unit::MmaBf16, number, 32 * warp + 3));
    gpu.faults = gpu.numbers.iter().flat_map(every_warp).collect();
    let test = run(&mut gpu, Some(Unit::MmaBf16), None);
    assert_eq!(
        test.mismatches[0].detail,
        "mma_m16n8k16_bf16 on exact values differs from the CPU on 7 multiprocessors"
    );
    assert_eq!(parts(test), [part(Unit::MmaBf16, None, &[3])]);
}

#[test]
fn a_multiprocessor_that_a_launch_missed_gets_another() {
    let mut gpu = SimulatedMultiprocessors::with(&[(Unit::Int, 77, 4)]);
    gpu.scheduler = |launch, own| Some(if own == 77 && launch < 2 { 0 } else { own });
    let test = run(&mut gpu, Some(Unit::Int), None);
    assert_eq!((test.tested_multiprocessors, gpu.launches), (7, 3));
    assert_eq!(parts(test), [part(Unit::Int, Some(77), &[4])]);
}

#[test]
fn a_block_that_moves_covers_nothing_but_its_errors_count() {
    let mut gpu = SimulatedMultiprocessors::with(&[(Unit::Int, 77, 4)]);
    gpu.scheduler = |_, own| (own != 77).then_some(own);
    let test = run(&mut gpu, Some(Unit::Int), None);
    assert_eq!((test.tested_multiprocessors, test.total_multiprocessors), (6, 7));
    assert_eq!(parts(test), [part(Unit::Int, None, &[4])]);
}

#[test]
fn every_reference_depends_on_its_data_and_tells_the_lanes_apart() {
    for program in Program::all(90, 9000) {
        let [one, other] = [1, 2].map(|seed| program.reference(Seeded::new(seed, "data")).unwrap_or_default());
        let distinct: std::collections::BTreeSet<_> = one.iter().chain(&other).collect();
        assert_eq!(distinct.len(), 2 * one.len(), "{program}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_units_agree_with_the_cpu_and_each_shows_a_planted_flip() {
    let mut gpu = DeviceMultiprocessors::new(&Device::open(0).unwrap()).unwrap();
    let clean = run(&mut gpu, None, None);
    assert_eq!((clean.tested_multiprocessors, clean.mismatches), (gpu.count(), vec![]));
    let found = parts(run(&mut gpu, None, Some(Planted::Bitflip)));
    for planted in clean.units {
        let is_planted =
            |part: &Part| matches!(part, Part::Unit { unit, lanes, .. } if *unit == planted && *lanes == [5]);
        assert!(found.iter().any(is_planted), "{planted}: {found:?}");
    }
}
