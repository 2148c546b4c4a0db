//! Any doubles in any layout, on any rank count.

use anyhow::{Result, ensure};
use proptest::prelude::*;
use rankproof_harness::Backend;
use rankproof_numerics::{Comparison, Memory, Seeded};
use rankproof_ranks::{Group, Partition};
use rankproof_reduce::reference::Partial;
use rankproof_reduce::{Block, Cpu, Cuda, Error, Grid, Kernels, Kind, Reduction, Rescale, Results};
use rankproof_validation::{Job, RANK_COUNTS, on_ranks};

/// Three fields in C order, and how a rank lays out its planes of them.
#[derive(Clone, Debug)]
struct Sample {
    shape: [usize; 3],
    /// The axes from the fastest to the slowest in memory.
    order: Vec<usize>,
    gaps: [usize; 3],
    /// The biased exponents lie in `lowest..lowest + span`.
    lowest: u64,
    span: u64,
    /// Whether the second half of the cells cancels the first.
    cancelling: bool,
    specials: Vec<f64>,
    seed: u64,
}

fn samples() -> impl Strategy<Value = Sample> {
    let length = || prop::sample::select(&[1usize, 2, 7, 32, 33]);
    let layout = ([length(), length(), length()], Just(vec![0, 1, 2]).prop_shuffle(), [0..2usize, 0..3, 0..3]);
    // Subnormals, subnormal squares, the range of exp, squares that overflow, and sums that do.
    let lowest = prop_oneof![prop::sample::select(&[0u64, 490, 993, 1500, 2030]), 0..2047u64];
    let window = (lowest, prop::sample::select(&[1u64, 39, 200, 2047]));
    let special = prop::sample::select(&[f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f64::MAX, -0.0]);
    let specials = prop::option::weighted(0.3, prop::collection::vec(special, 1..4));
    (layout, window, specials, any::<(bool, u64)>()).prop_map(
        |((shape, order, gaps), (lowest, span), specials, (cancelling, seed))| Sample {
            shape,
            order,
            gaps,
            lowest,
            span,
            cancelling,
            specials: specials.unwrap_or_default(),
            seed,
        },
    )
}

impl Sample {
    fn field(&self, component: usize) -> Vec<f64> {
        let [bits, exponents] = ["bits", "exponents"].map(|name| Seeded::new(self.seed, name).child(component));
        let random = |cell| {
            let exponent = (self.lowest + exponents.bits(cell) % self.span).min(2046);
            f64::from_bits(bits.bits(cell) & !(0x7ff << 52) | exponent << 52)
        };
        let cells: usize = self.shape.iter().product();
        let value = |cell| if self.cancelling && cell > cells / 2 { -random(cells - cell) } else { random(cell) };
        let mut field: Vec<f64> = (0..cells).map(value).collect();
        for (number, &special) in self.specials.iter().enumerate() {
            field[bits.bits(cells + number) as usize % cells] = special;
        }
        field
    }

    /// This rank's planes, with NaN in every gap.
    fn lay_out(&self, group: &Group, fields: &[Vec<f64>; 3]) -> (Block, [Vec<f64>; 3]) {
        const FIRST: usize = 5;
        let [planes, rows, columns] = self.shape;
        let own = Partition::even(planes, group.size()).range(group.rank());
        let (extents, mut strides, mut len) = ([own.len(), rows, columns], [0; 3], 1);
        for (&axis, gap) in self.order.iter().zip(self.gaps) {
            strides[axis] = len + gap;
            len = strides[axis] * extents[axis];
        }
        let place = |field: &Vec<f64>| {
            let mut placed = vec![f64::NAN; FIRST + len];
            for (cell, &value) in field[own.start * rows * columns..own.end * rows * columns].iter().enumerate() {
                let index = [cell / columns / rows, cell / columns % rows, cell % columns];
                placed[FIRST + (0..3).map(|axis| index[axis] * strides[axis]).sum::<usize>()] = value;
            }
            placed
        };
        (Block::strided(FIRST, extents, strides).unwrap(), fields.each_ref().map(place))
    }
}

/// The ten results one by one, then from one pass.
fn both_ways<K: Kernels>(group: &Group, kernels: &K, block: Block, fields: &[Vec<f64>; 3]) -> [Results; 2] {
    let grid = Grid::new(group, kernels, block).unwrap();
    let [x, y, z] = fields.each_ref().map(|field| kernels.memory().upload(field).unwrap());
    let singly = Reduction::ALL.map(|reduction| match reduction {
        Reduction::Scalar(kind) => grid.scalar(kind, &x).unwrap(),
        Reduction::Vector(kind) => grid.vector(kind, [&x, &y, &z]).unwrap(),
    });
    [Results(singly), grid.all([&x, &y, &z]).unwrap()]
}

/// Every way gives the bits of one CPU by itself, and those are the reference's.
fn check_sample<K: Kernels>(job: &Job, alone: &Group, kernels: &K, sample: Sample) -> Result<()> {
    let fields = [0, 1, 2].map(|component| sample.field(component));
    let runs = job.on_counts(&RANK_COUNTS, |placement| {
        let (block, own) = sample.lay_out(&placement.group, &fields);
        both_ways(&placement.group, kernels, block, &own)
    });
    let slices = fields.each_ref().map(Vec::as_slice);
    let plain = Grid::new(alone, &Cpu, Block::contiguous(fields[0].len()))?.all(slices)?;
    for results in runs.iter().flatten() {
        let comparison = Comparison::same_bits(&results.0, |place| plain.0[place]);
        ensure!(comparison.passed(), "{:?}", comparison.first_bad);
    }
    for reduction in Reduction::ALL.into_iter().filter(|_| job.world.group.is_root()) {
        let rescale = Rescale::after(reduction, Partial::of(reduction, slices).value());
        let comparison = Partial::of_pass(reduction, rescale, slices).compare(plain[reduction]);
        ensure!(comparison.passed(), "{reduction}: {:?}", comparison.first_bad);
    }
    Ok(())
}

fn check_known_answers<K: Kernels>(alone: &Group, kernels: &K) {
    let scalar = |kind, field: &[f64]| {
        let grid = Grid::new(alone, kernels, Block::contiguous(field.len())).unwrap();
        grid.scalar(kind, &kernels.memory().upload(field).unwrap()).unwrap()
    };
    assert_eq!(scalar(Kind::Max, &[-3.0, -2.0, -7.0]), -2.0);
    assert_eq!(scalar(Kind::Min, &[3.0, 2.0, 7.0]), 2.0);
    assert_eq!([Kind::Max, Kind::Min].map(|kind| scalar(kind, &[0.0, -0.0]).is_sign_negative()), [false, true]);
    assert_eq!(scalar(Kind::Sum, &[-0.0]).to_bits(), 0);
    assert_eq!(scalar(Kind::Sum, &[f64::MAX, f64::MAX, 5e-324, -f64::MAX, -f64::MAX]), 5e-324);
    assert_eq!(scalar(Kind::Sum, &[f64::MAX, f64::MAX]), f64::INFINITY);
    assert_eq!(scalar(Kind::RmsExp, &[0.0, f64::NEG_INFINITY, -800.0, -400.0]), 0.5);

    // Python's math.fsum((-1)**n / n for n in range(1, 100001)).
    let series: Vec<f64> = (1..=100_000).map(|n| f64::from(1 - n % 2 * 2) / f64::from(n)).collect();
    assert_eq!(scalar(Kind::Sum, &series), -0.6931421805849453);

    // The lengths are 3 and 7.
    let fields = [vec![-1.0, 2.0], vec![2.0, -3.0], vec![2.0, 6.0]];
    for results in both_ways(alone, kernels, Block::contiguous(2), &fields) {
        let exact = [Kind::Max, Kind::Min, Kind::Rms, Kind::Sum];
        assert_eq!(exact.map(|kind| results[Reduction::Scalar(kind)]), [2.0, -1.0, 2.5f64.sqrt(), 1.0]);
        assert_eq!(exact.map(|kind| results[Reduction::Vector(kind)]), [7.0, 3.0, 29f64.sqrt(), 10.0]);
        approx::assert_ulps_eq!(results[Reduction::Scalar(Kind::RmsExp)], 5.231323222492606, max_ulps = 4);
        approx::assert_ulps_eq!(results[Reduction::Vector(Kind::RmsExp)], 285.4108649676277, max_ulps = 4);
    }
}

fn check_squares_out_of_range<K: Kernels>(alone: &Group, kernels: &K) {
    const CELLS: usize = 1000;
    let results = |cell: [f64; 3]| both_ways(alone, kernels, Block::contiguous(CELLS), &cell.map(|f| vec![f; CELLS]));
    for size in [5e-324, 2f64.powi(-700), 2f64.powi(-530), 2f64.powi(510), 2f64.powi(1000), 0.0, f64::INFINITY] {
        for results in results([-3.0 * size, 4.0 * size, 0.0]) {
            assert_eq!(results[Reduction::Scalar(Kind::Rms)], 3.0 * size);
            let lengths = [Kind::Max, Kind::Min, Kind::Rms, Kind::Sum].map(|kind| results[Reduction::Vector(kind)]);
            assert_eq!(lengths, [5.0, 5.0, 5.0, 5.0 * CELLS as f64].map(|length| length * size));
        }
    }
    for exponent in [-700.0, -400.0, 354.0, 400.0, 709.0] {
        for results in results([exponent; 3]) {
            let [scalar, vector] = [Reduction::Scalar, Reduction::Vector].map(|field| results[field(Kind::RmsExp)]);
            approx::assert_relative_eq!(scalar / exponent.exp(), 1.0, max_relative = 2e-15);
            approx::assert_relative_eq!(vector / exponent.exp(), 3f64.sqrt(), max_relative = 2e-15);
        }
    }
    // The shortest vector is found beside one whose square overflows, and e⁷¹¹ itself is no double.
    let mut fields = [(); 3].map(|()| vec![0.0; 100]);
    fields[0].fill(1e-200);
    (fields[0][7], fields[1][50]) = (711.0, 1e200);
    for results in both_ways(alone, kernels, Block::contiguous(100), &fields) {
        assert_eq!([Kind::Min, Kind::Max].map(|kind| results[Reduction::Vector(kind)]), [1e-200, 1e200]);
        let expected = 700f64.exp() / 10.0 * 11f64.exp();
        approx::assert_relative_eq!(results[Reduction::Scalar(Kind::RmsExp)], expected, max_relative = 2e-15);
    }
}

fn check_one_nan<K: Kernels>(job: &Job, kernels: &K) {
    const CELLS: usize = 2500;
    job.on_counts(&[3], |placement| {
        for (rank, cell) in (0..3).flat_map(|rank| [0, CELLS / 2, CELLS - 1].map(|cell| (rank, cell))) {
            let mut fields = [0.5, 0.25, 2.0].map(|value| vec![value; CELLS]);
            if rank == placement.group.rank() {
                fields[0][cell] = f64::NAN;
            }
            let results = both_ways(&placement.group, kernels, Block::contiguous(CELLS), &fields);
            assert!(results.iter().flat_map(|results| results.0).all(f64::is_nan), "{rank} {cell}: {results:?}");
        }
    });
}

fn check_errors<K: Kernels>(group: &Group, kernels: &K) {
    assert_eq!(Grid::new(group, kernels, Block::contiguous(0)).err(), Some(Error::Empty));
    let grid = Grid::new(group, kernels, Block::contiguous(4)).unwrap();
    let field = kernels.memory().upload(&[1.5; 4][usize::from(group.rank() == 2)..]).unwrap();
    for kind in Kind::ALL {
        match (group.rank(), grid.scalar(kind, &field)) {
            (2, result) => assert_eq!(result, Err(Error::Length { needed: 4, actual: 3 })),
            (_, result) => assert!(result.unwrap().is_nan()),
        }
    }
}

fn check_library<K: Kernels>(job: &Job, kernels: &K, samples_to_try: u32) {
    let alone = job.world.group.split(job.world.group.rank());
    job.on_counts(&[1], |_| check_known_answers(&alone, kernels));
    job.on_counts(&[1], |_| check_squares_out_of_range(&alone, kernels));
    check_one_nan(job, kernels);
    check_errors(&job.world.group, kernels);
    job.for_all(samples_to_try, samples(), |sample| check_sample(job, &alone, kernels, sample));
}

#[test]
fn results_are_exact_in_any_layout() {
    on_ranks(&[Backend::Cpu], |job| check_library(job, &Cpu, 128));
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_results_are_exact_in_any_layout() {
    on_ranks(&[Backend::Cuda], |job| check_library(job, &Cuda::new(job.world.device()).unwrap(), 64));
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_sums_outlast_their_bins() {
    on_ranks(&[Backend::Cuda], |job| {
        job.on_counts(&[1], |placement| {
            let (device, cuda) = (placement.device(), Cuda::new(placement.device()).unwrap());
            // A stride of 0 makes many cells of few elements: more than a launch or a bin takes.
            let field = device.upload(&[0.75, 1.25, 1.0]).unwrap();
            let block = Block::strided(0, [3, 1 << 31, 1], [1, 0, 0]).unwrap();
            let grid = Grid::new(&placement.group, &cuda, block).unwrap();
            let sums =
                [grid.scalar(Kind::Sum, &field).unwrap(), grid.all([&field; 3]).unwrap()[Reduction::Scalar(Kind::Sum)]];
            assert_eq!(sums, [grid.cells() as f64; 2]);
        });
    });
}
