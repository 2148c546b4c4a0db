//! The cases as the command judges them.

use rankproof_harness::{Backend, Size};
use rankproof_reduce::cases::{Fields, Reduce, suite};
use rankproof_validation::{
    Job, RANK_COUNTS, assert_faults_are_located, assert_right_with_promised_bits,
    assert_small_lasting_errors_are_caught, on_ranks,
};

fn spread(shape: [usize; 3], decades: u8) -> Reduce {
    Reduce::everything(Fields::spread(shape, decades).unwrap())
}

fn check_bits_and_blame(job: &Job) {
    assert_right_with_promised_bits(job, &RANK_COUNTS, &spread([23, 17, 41], 0));
    assert_right_with_promised_bits(job, &[1, 3], &spread([9, 5, 300], 200));
    assert_right_with_promised_bits(job, &[1, 5], &spread([1, 2, 1], 0));
    assert_faults_are_located(job, &spread([7, 8, 9], 0));
}

#[test]
fn cases_keep_their_bits_and_locate_faults() {
    on_ranks(&[Backend::Cpu], check_bits_and_blame);
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_cases_have_the_bits_of_the_cpu_and_locate_faults() {
    on_ranks(&[Backend::Cuda, Backend::Cpu], |job| {
        check_bits_and_blame(job);
        // Each warp takes several batches.
        assert_right_with_promised_bits(job, &[1, 2], &spread([131, 150, 173], 30));
    });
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
    on_ranks(&[Backend::Cuda], check_sensitivity);
}
