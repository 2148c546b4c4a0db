//! W and the energy against their definitions, on any shape.

use anyhow::{Result, ensure};
use proptest::prelude::*;
use rankproof_harness::Backend;
use rankproof_ranks::Group;
use rankproof_triples::reference::{self, Bounded};
use rankproof_triples::{Cpu, Cuda, Error, Generated, Kernels, Options, Shape, Tensor, Terms, Triples, Vendor};
use rankproof_validation::{Job, on_ranks};

use crate::water::Water;

/// No, Nv, and how many triples at most.
type Size = (usize, usize, usize);

/// No triples, a zero energy, more ranks than tiles, No above Nv, ragged blocks, and one past each cube.
const AWKWARD: [Size; 8] =
    [(3, 1, 9), (1, 9, 999), (2, 2, 9), (17, 3, 9), (3, 17, 999), (11, 9, 40), (21, 4, 3), (33, 3, 2)];

fn sizes() -> impl Strategy<Value = Size> {
    prop_oneof![(1..6usize, 1..21usize, 1..1600usize), (6..20usize, 1..40usize, 1..30usize)]
}

fn first(triples: usize) -> Options {
    Options { first_triples: Some(triples), slice_bytes: Some(1 << 26), ..Options::default() }
}

fn is_within(actual: f64, expected: Bounded) -> bool {
    (actual - expected.value).abs() <= expected.bound
}

/// Every element of W is exact on integers and within its bound on reals, and so is the energy.
fn check_size<K: Kernels>(group: &Group, kernels: &K, (no, nv, count): Size, seed: u64) -> Result<()> {
    let shape = Shape::new(no, nv)?;
    let (mut all_right, mut visited, mut expected) = (true, 0, Bounded::default());
    let integers = Generated::integers(shape, seed);
    let mut triples = Triples::with_options(group, kernels, &integers, first(count))?;
    for terms in [Terms::Holes, Terms::Particles, Terms::Both] {
        triples.for_each_w(terms, |triple, w| {
            all_right &= w == reference::w(&integers, shape, triple, terms).map(|element| element.value);
        })?;
    }
    let reals = Generated::reals(shape, seed);
    let mut triples = Triples::with_options(group, kernels, &reals, first(count))?;
    triples.for_each_w(Terms::Both, |triple, w| {
        let elements = w.iter().zip(reference::w(&reals, shape, triple, Terms::Both));
        all_right &= elements.into_iter().all(|(&actual, expected)| is_within(actual, expected));
        let energy = reference::energy(&reals, triple, w);
        // Adding the reference's energies rounds too.
        expected.bound += energy.bound + count as f64 * f64::EPSILON * energy.value.abs();
        expected.value += energy.value;
        visited += 1;
    })?;
    let [value, bound] = [expected.value, expected.bound].map(|own| group.all_gather(&own).iter().sum());
    let (energy, visited) = (triples.energy()?, group.total(visited));
    ensure!(all_right, "W is wrong");
    ensure!(visited == count.min(shape.triples()), "{visited} triples were visited");
    ensure!(is_within(energy, Bounded { value, bound }), "the energy is {energy}, not {value} ± {bound}");
    ensure!(no > 1 || energy == 0.0, "one occupied orbital has an energy of {energy}");
    Ok(())
}

fn check_sizes<K: Kernels>(job: &Job, kernels: &K, cases: u32) {
    let group = &job.world.group;
    for size in AWKWARD {
        check_size(group, kernels, size, 1).unwrap_or_else(|error| panic!("{size:?}: {error}"));
    }
    job.for_all(cases, (sizes(), any::<u64>()), |(size, seed)| check_size(group, kernels, size, seed));
}

/// With room for one tile's slices only, the energy keeps its bits, again and again.
fn check_streaming<K: Kernels>(job: &Job, kernels: &K) {
    let inputs = Generated::reals(Shape::new(7, 29).unwrap(), 5);
    job.on_counts(&[1, 3], |placement| {
        let with = |slice_bytes| Options { slice_bytes: Some(slice_bytes), ..Options::default() };
        let [mut resident, mut streamed] =
            [1 << 26, 0].map(|bytes| Triples::with_options(&placement.group, kernels, &inputs, with(bytes)).unwrap());
        assert_eq!((resident.is_streamed(), streamed.is_streamed()), (false, true));
        let expected = resident.energy().unwrap().to_bits();
        assert_eq!([(); 2].map(|()| streamed.energy().unwrap().to_bits()), [expected; 2]);
    });
}

#[test]
fn w_and_the_energy_follow_their_definitions() {
    on_ranks(&[Backend::Cpu], |job| check_sizes(job, &Cpu, 12));
}

#[test]
fn neither_streaming_nor_threads_change_a_bit() {
    on_ranks(&[Backend::Cpu], |job| {
        check_streaming(job, &Cpu);
        job.on_counts(&[1], |placement| {
            let inputs = Generated::reals(Shape::new(9, 26).unwrap(), 2);
            let mut triples = Triples::new(&placement.group, &Cpu, &inputs).unwrap();
            let few = triples.energy().unwrap();
            let pool = rayon::ThreadPoolBuilder::new().num_threads(5).use_current_thread().build().unwrap();
            assert_eq!(rayon::current_num_threads(), pool.current_num_threads());
            assert_eq!(
                Triples::new(&placement.group, &Cpu, &inputs).unwrap().energy().unwrap().to_bits(),
                few.to_bits()
            );
        });
    });
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_w_and_the_energy_follow_their_definitions_streamed_or_not() {
    on_ranks(&[Backend::Cuda], |job| {
        let cuda = Cuda::new(job.world.device()).unwrap();
        check_sizes(job, &cuda, 8);
        check_streaming(job, &cuda);
        let vendor = Vendor::new(job.world.device()).unwrap();
        job.for_all(4, sizes(), |size| check_size(&job.world.group, &vendor, size, 1));
        let wide_cublas = Cuda::with_cublas(job.world.device()).unwrap();
        job.for_all(4, sizes(), |size| check_size(&job.world.group, &wide_cublas, size, 1));
    });
}

#[test]
fn every_rank_refuses_what_one_finds() {
    on_ranks(&[Backend::Cpu], |job| {
        let (group, mut water) = (&job.world.group, Water::load());
        let refusal = |water: &Water, options| Triples::with_options(group, &Cpu, &water.arrays(), options).err();
        let invalid = |message: &str| Some(Error::Invalid(message.into()));
        assert_eq!(
            refusal(&water, first(1 + group.rank())),
            invalid("the ranks disagree on No, Nv or the number of triples")
        );
        water.tensor(Tensor::VPpph)[[18, 0, 1, 2]] = f64::INFINITY;
        assert_eq!(
            refusal(&water, Options::default()),
            invalid("v_ppph: element [18, 0, 1, 2] is inf, not a finite number")
        );
    });
}
