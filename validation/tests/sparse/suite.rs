//! The cases as the command judges them.

use rankproof_harness::Backend;
use rankproof_sparse::cases::{Input, Sparse};
use rankproof_sparse::{Format, Generator};
use rankproof_validation::{Job, RANK_COUNTS, assert_faults_are_located, assert_right_with_promised_bits, on_ranks};

fn generated(generator: Generator) -> Sparse {
    Sparse::everything(Input::Generated(generator))
}

fn check_bits_and_blame(job: &Job) {
    assert_right_with_promised_bits(job, &RANK_COUNTS, &generated(Generator::Stencil27(11)));
    assert_right_with_promised_bits(job, &[1, 3], &generated(Generator::Powerlaw(20_011)));
    assert_right_with_promised_bits(job, &[1, 3], &generated(Generator::Stencil7(1)));
    assert_faults_are_located(job, &generated(Generator::Stencil7(9)));
}

#[test]
fn cases_keep_their_bits_and_locate_faults() {
    on_ranks(&[Backend::Cpu], check_bits_and_blame);
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_cases_keep_their_bits_and_locate_faults() {
    on_ranks(&Backend::ALL, |job| {
        check_bits_and_blame(job);
        // Many rows have kernels of their own, and so have many scattered entries.
        let large = [(Generator::Stencil27(53), &Format::ALL[..]), (Generator::Powerlaw(3_000_001), &[Format::Auto])];
        for (generator, formats) in large {
            assert_right_with_promised_bits(job, &[1, 3], &Sparse::products(Input::Generated(generator), formats));
        }
    });
}

#[test]
fn generators_have_the_sizes_that_they_state() {
    on_ranks(&[Backend::Cpu], |job| {
        let group = &job.world.group;
        let entries = |generator: Generator| {
            let local = generator.generate(group, 1).unwrap().local;
            let (offsets, columns, values) = (local.offsets().into(), local.columns().into(), local.values().into());
            rankproof_sparse::Csr::new(local.column_count(), offsets, columns, values).unwrap();
            group.all_gather(&local.entry_count())
        };
        assert_eq!(entries(Generator::Stencil7(10)).iter().sum::<usize>(), 7 * 1000 - 6 * 100);
        assert_eq!(entries(Generator::Stencil27(10)).iter().sum::<usize>(), 28 * 28 * 28);
        assert_eq!(entries(Generator::Powerlaw(2)).iter().sum::<usize>(), 4);
        assert!(entries(Generator::Powerlaw(50_000)).iter().all(|count| (50_000..150_000).contains(count)));
    });
}
