//! Every way to call the library, on integers, whose results are exact.

use std::ops::DerefMut;

use ndarray::{Array2, ArrayView2};
use proptest::prelude::*;
use rankproof_numerics::Seeded;
use rankproof_transform::{Device, Error, Gram, Matrix, Pinned, Product, Workers, reference};
use rayon::prelude::*;

type Values = Box<dyn DerefMut<Target = [f64]>>;

fn integers(name: &str, len: usize) -> Vec<f64> {
    let data = Seeded::new(1, name);
    (0..len).map(|index| data.integer(index, 9)).collect()
}

fn view(shape: [usize; 2], values: &[f64]) -> ArrayView2<'_, f64> {
    ArrayView2::from_shape(shape, values).unwrap()
}

/// `values` in ordinary memory, or pinned for a device.
fn place(pinned_for: Option<&Device>, values: Vec<f64>) -> Values {
    let Some(device) = pinned_for else { return Box::new(values) };
    let mut pinned = Pinned::zeros(device, values.len()).unwrap();
    pinned.copy_from_slice(&values);
    Box::new(pinned)
}

fn check_products(workers: Workers, pinned_for: Option<&Device>, [count, p, n, x, y]: [usize; 5]) {
    let (left, right) = (integers("L", p * n), integers("R", x * y));
    let (l, r) = (Matrix::new([p, n], &left).unwrap(), Matrix::new([x, y], &right).unwrap());
    for left in [None, Some(view([p, n], &left))] {
        let batch = place(pinned_for, integers("M", count * n * x));
        let of_item = |item| reference::product(left, view([n, x], item), view([x, y], &right));
        let expected: Vec<f64> = batch.chunks(n * x).flat_map(of_item).collect();
        let product = if left.is_some() {
            Product::left_right(workers, l, [n, x], r)
        } else {
            Product::right(workers, [n, x], r)
        };
        let mut product = product.unwrap();
        let mut results = place(pinned_for, vec![f64::NAN; expected.len()]);

        product.apply(&batch, &mut results).unwrap();
        assert!(results[..] == expected, "a whole batch");

        results.fill(f64::NAN);
        let pairs = batch.par_chunks(n * x).zip(results.par_chunks_mut(product.result_shape().iter().product()));
        pairs.try_for_each(|(item, result)| product.apply_one(item, result)).unwrap();
        assert!(results[..] == expected, "single items");
        assert_eq!(product.shares().map(|(_, items)| items).sum::<usize>(), 2 * count);

        if product.result_shape() == [n, x] {
            results.copy_from_slice(&batch);
            let (whole, singles) = results.split_at_mut((count - count / 4) * n * x);
            product.apply_in_place(whole).unwrap();
            singles.par_chunks_mut(n * x).try_for_each(|item| product.apply_one_in_place(item)).unwrap();
            assert!(results[..] == expected, "in place");
        }
    }
}

fn check_gram(workers: Workers, pinned_for: Option<&Device>, [count, n, x]: [usize; 3]) {
    let [batch, weights, mut s] = [integers("M", count * n * x), integers("d", count * n), vec![f64::NAN; x * x]]
        .map(|values| place(pinned_for, values));
    let stacked = view([count * n, x], &batch);
    let expected = reference::gram(stacked, weights[..].into(), stacked);
    let mut gram = Gram::new(workers, [n, x]).unwrap();
    let mut assert_sum = |gram: &mut Gram, expected: &Array2<f64>| {
        s.fill(f64::NAN);
        gram.local_sum(&mut s).unwrap();
        assert!(view([x, x], &s) == expected);
    };
    assert_sum(&mut gram, &Array2::zeros([x, x]));
    gram.add(&batch, &weights).unwrap();
    assert_sum(&mut gram, &expected);
    assert_sum(&mut gram, &expected);
    batch
        .par_chunks(n * x)
        .zip(weights.par_chunks(n))
        .try_for_each(|(item, weights)| gram.add_one(item, weights))
        .unwrap();
    assert_sum(&mut gram, &(&expected * 2.0));
    gram.clear().unwrap();
    gram.add(&batch, &weights).unwrap();
    assert_sum(&mut gram, &expected);
}

fn on_threads(threads: usize, work: impl FnOnce() + Send) {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work);
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(96))]

    #[test]
    fn integer_results_are_exact_on_any_threads(
        count in prop::sample::select(&[0usize, 1, 2, 7, 41]),
        [p, n, x, y] in prop::array::uniform4(prop::sample::select(&[1usize, 5, 33, 70])),
        (square, hybrid, threads) in (any::<bool>(), any::<bool>(), 1..5usize),
    ) {
        let workers = if hybrid { Workers::Hybrid(&[]) } else { Workers::Cpu };
        on_threads(threads, || {
            check_products(workers, None, if square { [count, n, n, x, x] } else { [count, p, n, x, y] });
            check_gram(workers, None, [count, n, x]);
        });
    }
}

#[test]
fn what_does_not_fit_is_a_typed_error() {
    let six = Matrix::new([2, 3], &[0.5; 6]).unwrap();
    assert_eq!(
        Product::right(Workers::Cpu, [4, 5], six).err(),
        Some(Error::Chain { first_name: "an item", first: [4, 5], second_name: "R", second: [2, 3] })
    );
    let mut product = Product::right(Workers::Cpu, [1, 2], six).unwrap();
    let errors = [
        Matrix::new([2, 2], &[0.5; 6]).err(),
        Product::left_right(Workers::Cpu, six, [4, 2], six).err(),
        Product::right(Workers::Gpus(&[]), [1, 2], six).err(),
        product.apply(&[0.5; 3], &mut [0.0; 6]).err(),
        product.apply(&[0.5; 4], &mut [0.0; 5]).err(),
        product.apply_one(&[0.5; 4], &mut [0.0; 6]).err(),
        product.apply_in_place(&mut [0.5; 2]).err(),
        Gram::new(Workers::Cpu, [0, 2]).err(),
        Gram::new(Workers::Cpu, [1, 2]).unwrap().add(&[0.5; 4], &[0.5]).err(),
    ];
    insta::assert_snapshot!(errors.map(|error| error.unwrap().to_string()).join("\n"));
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_integer_results_are_exact_in_any_memory() {
    let devices = [Device::open(0).unwrap(), Device::open(0).unwrap()];
    let ways = [(Workers::Gpus(&devices[..1]), 4), (Workers::Gpus(&devices), 1), (Workers::Hybrid(&devices), 6)];
    for (workers, threads) in ways {
        for pinned_for in [None, Some(&devices[0])] {
            on_threads(threads, || {
                // None, then more chunks than slots, then items larger than a chunk.
                for shape in [[0, 2, 3, 4, 5], [501, 7, 150, 47, 33], [5, 20, 20, 1, 1], [5, 3, 9000, 61, 61]] {
                    check_products(workers, pinned_for, shape);
                    check_gram(workers, pinned_for, [shape[0], shape[2], shape[3]]);
                }
                // S has two bands, and ends inside a tile.
                check_gram(workers, pinned_for, [3, 7, 1061]);
            });
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_and_cpu_share_a_long_batch() {
    const COUNT: usize = 60_001;
    const ITEM: [usize; 2] = [64, 4];
    let devices = [Device::open(0).unwrap()];
    let [batch, weights] =
        [("M", 256), ("d", 64)].map(|(name, len)| place(Some(&devices[0]), integers(name, COUNT * len)));
    let (stacked, right) = (view([COUNT * 64, 4], &batch), integers("R", 16));
    let assert_shared = |shares: Vec<(&str, usize)>| {
        assert!((1..COUNT).contains(&shares[0].1) && shares[0].0 == "gpu 0", "{shares:?}");
    };
    let (batch, weights, workers) = (&batch[..], &weights[..], Workers::Hybrid(&devices));
    on_threads(6, || {
        let mut product = Product::right(workers, ITEM, Matrix::new([4, 4], &right).unwrap()).unwrap();
        let mut results = place(Some(&devices[0]), vec![f64::NAN; batch.len()]);
        product.apply(batch, &mut results).unwrap();
        assert_shared(product.shares().collect());
        assert!(view([COUNT * 64, 4], &results) == reference::product(None, stacked, view([4, 4], &right)));

        let (mut gram, mut s) = (Gram::new(workers, ITEM).unwrap(), [f64::NAN; 16]);
        gram.add(batch, weights).unwrap();
        gram.local_sum(&mut s).unwrap();
        assert_shared(gram.shares().collect());
        assert_eq!(view([4, 4], &s), reference::gram(stacked, weights.into(), stacked));
    });
}
