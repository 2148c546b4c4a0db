//! The cases as the command judges them.

use rankproof_harness::{Backend, Size};
use rankproof_triples::Shape;
use rankproof_triples::cases::{Benchmark, suite};
use rankproof_validation::{
    Job, assert_faults_are_located, assert_right_with_promised_bits, assert_small_lasting_errors_are_caught, on_ranks,
};

fn benchmark(no: usize, nv: usize, triples: usize) -> Benchmark {
    Benchmark { triples, ..Benchmark::new(Shape::new(no, nv).unwrap()) }
}

fn check_bits_and_blame(job: &Job) {
    // The first is checked element by element, the second by projections.
    assert_right_with_promised_bits(job, &[1, 8], &benchmark(3, 5, 99));
    assert_right_with_promised_bits(job, &[1, 3], &Benchmark { barrier: true, ..benchmark(37, 17, 45) });
    assert_right_with_promised_bits(job, &[2], &benchmark(2, 1, 1));
    assert_faults_are_located(job, &benchmark(4, 9, 8 * 3));
    // Slices are streamed, and the products of one tile replace those of the last.
    let cramped = Benchmark { barrier: true, memory_bytes: Some(0), ..benchmark(2, 9, 8 * 6) };
    assert_right_with_promised_bits(job, &[1, 2], &cramped);
    assert_faults_are_located(job, &cramped);
}

#[test]
fn cases_keep_their_bits_and_locate_faults() {
    on_ranks(&[Backend::Cpu], check_bits_and_blame);
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_cases_keep_their_bits_and_locate_faults() {
    on_ranks(&[Backend::Cuda, Backend::Vendor], check_bits_and_blame);
}

fn check_sensitivity(job: &Job) {
    assert_small_lasting_errors_are_caught(job, [Size::Small, Size::Quick].into_iter().flat_map(suite));
    // The standard shape, on a few triples.
    assert_small_lasting_errors_are_caught(job, [Box::new(benchmark(64, 640, 2)) as _]);
}

#[test]
fn small_lasting_errors_are_caught() {
    on_ranks(&[Backend::Cpu], check_sensitivity);
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_small_lasting_errors_are_caught() {
    on_ranks(&[Backend::Cuda, Backend::Vendor], check_sensitivity);
}
