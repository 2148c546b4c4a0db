//! The cases as the command judges them.

use rankproof_harness::{Backend, Size};
use rankproof_poisson::cases::{Layout, Poisson, suite};
use rankproof_validation::{
    Job, RANK_COUNTS, assert_faults_are_located, assert_right_with_promised_bits,
    assert_small_lasting_errors_are_caught, on_ranks,
};

fn check_bits_and_blame(job: &Job) {
    // Prime lengths, on cells whose G cancels badly.
    let shape = [37, 11, 43];
    let needles =
        |layout| Poisson { spacing: [1.0, 1.0, 1000.0], layout, rebuild_green: true, ..Poisson::generated(shape) };
    assert_right_with_promised_bits(job, &RANK_COUNTS, &Poisson::generated(shape));
    assert_right_with_promised_bits(job, &RANK_COUNTS, &needles(Layout::Gathered));
    assert_faults_are_located(job, &needles(Layout::Slabs));
    assert_faults_are_located(job, &needles(Layout::Gathered));
    // More ranks than planes, or than frequencies.
    assert_right_with_promised_bits(job, &[1, 5], &Poisson::generated([2, 1, 3]));
}

#[test]
fn cases_keep_their_bits_and_locate_faults() {
    on_ranks(&[Backend::Cpu], check_bits_and_blame);
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_cases_keep_their_bits_and_locate_faults() {
    let _shared = crate::GPU.read();
    on_ranks(&[Backend::Cuda, Backend::Vendor], check_bits_and_blame);
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_planes_that_queue_for_the_cache_keep_their_bits() {
    let _shared = crate::GPU.read();
    on_ranks(&[Backend::Cuda], |job| {
        assert_right_with_promised_bits(job, &RANK_COUNTS, &Poisson::generated([97, 131, 120]))
    });
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_lines_too_long_for_shared_memory_are_solved() {
    let _shared = crate::GPU.read();
    on_ranks(&[Backend::Cuda], |job| assert_right_with_promised_bits(job, &[1, 2], &Poisson::generated([3, 5, 5000])));
}

fn check_sensitivity(job: &Job) {
    assert_small_lasting_errors_are_caught(job, [Size::Small, Size::Quick].into_iter().flat_map(suite));
}

#[test]
fn small_lasting_errors_are_caught() {
    on_ranks(&[Backend::Cpu], check_sensitivity);
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_small_lasting_errors_are_caught() {
    let _shared = crate::GPU.read();
    on_ranks(&[Backend::Cuda, Backend::Vendor], check_sensitivity);
}
