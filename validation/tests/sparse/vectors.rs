//! Exact sums of any doubles, on any rank count.

use anyhow::{Result, ensure};
use proptest::prelude::*;
use rankproof_harness::{Backend, ReferenceSum};
use rankproof_numerics::{Comparison, Memory, Seeded};
use rankproof_ranks::Partition;
use rankproof_sparse::{Cpu, Cuda, Kernels, Vectors};
use rankproof_validation::{Job, RANK_COUNTS, on_ranks};

/// Values whose exponents lie in a window that may span all doubles, with some special ones among them.
fn vectors() -> impl Strategy<Value = Vec<f64>> {
    let length = prop::sample::select(&[0usize, 1, 7, 255, 256, 257, 2049, 70_001]);
    let window = (prop_oneof![Just(0u64), Just(2030), 0..2047u64], prop::sample::select(&[1u64, 40, 200, 2047]));
    let specials = prop::collection::vec(
        prop::sample::select(&[f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f64::MAX, -0.0]),
        0..3,
    );
    (length, window, prop::option::weighted(0.3, specials), any::<(u64, bool)>()).prop_map(
        |(length, (lowest, span), specials, (seed, cancelling))| {
            let (bits, exponents) = (Seeded::new(seed, "bits"), Seeded::new(seed, "exponents"));
            let value = |index| {
                let exponent = (lowest + exponents.bits(index) % span).min(2046);
                f64::from_bits(bits.bits(index) & !(0x7ff << 52) | exponent << 52)
            };
            let mut values: Vec<f64> = (0..length).map(value).collect();
            if cancelling {
                values.extend((1..length).map(|index| -value(index)));
            }
            for special in specials.into_iter().flatten() {
                values.insert(bits.bits(values.len()) as usize % (values.len() + 1), special);
            }
            values
        },
    )
}

fn check_sums<K: Kernels>(job: &Job, kernels: &K, v: Vec<f64>) -> Result<()> {
    let factors = Seeded::new(1, "w");
    let w: Vec<f64> = (0..v.len()).map(|index| factors.real(index)).collect();
    let results = job.on_counts(&RANK_COUNTS, |placement| {
        let (own, vectors) = (
            Partition::even(v.len(), placement.group.size()).range(placement.group.rank()),
            Vectors::new(&placement.group, kernels),
        );
        let [v, w] = [&v, &w].map(|values| kernels.memory().upload(&values[own.clone()]).unwrap());
        [vectors.sum(&v).unwrap(), vectors.dot(&v, &w).unwrap()]
    });
    let expected =
        [ReferenceSum::of(v.len(), |index| v[index]), ReferenceSum::of(v.len(), |index| v[index] * w[index])];
    for result in results {
        let comparison = Comparison::same_bits(&result, |which| expected[which].round());
        ensure!(comparison.passed(), "{:?}", comparison.first_bad);
    }
    Ok(())
}

fn check_norms<K: Kernels>(job: &Job, kernels: &K) {
    let vectors = Vectors::new(&job.world.group, kernels);
    // Eight ranks with (3, 3, 0)·scale each have the norm 12·scale.
    for scale in [5e-324, 2f64.powi(-540), 1.0, 2f64.powi(520), 2f64.powi(1020), 0.0, f64::INFINITY] {
        let v = kernels.memory().upload(&[3.0 * scale, -3.0 * scale, 0.0]).unwrap();
        assert_eq!(vectors.norm(&v).unwrap(), 12.0 * scale);
    }
}

#[test]
fn sums_are_exact_and_norms_stay_in_range() {
    on_ranks(&[Backend::Cpu], |job| {
        job.for_all(96, vectors(), |v| check_sums(job, &Cpu, v));
        check_norms(job, &Cpu);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_sums_are_exact_and_norms_stay_in_range() {
    on_ranks(&[Backend::Cuda], |job| {
        let cuda = Cuda::new(job.world.device()).unwrap();
        job.for_all(96, vectors(), |v| check_sums(job, &cuda, v));
        check_norms(job, &cuda);
    });
}
