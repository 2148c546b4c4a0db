use rankproof_gpu::Device;
use rankproof_hardware::Planted;
use rankproof_hardware::products::{self, DeviceMultiplier, Product};
use rankproof_numerics::Seeded;
use rankproof_report::hardware::{Mismatch, Precision};

use crate::simulated::SimulatedMultiplier;

fn run(fault: fn(usize, &Product, &mut [f64]), heals: bool) -> Vec<Mismatch> {
    let mut multiplier = SimulatedMultiplier { fault: Some(fault), heals, ..Default::default() };
    products::test(&mut multiplier, 1, None).unwrap().mismatches
}

#[test]
fn the_integers_are_as_wide_as_exact_sums_allow() {
    use Precision::{Bf16, F16, F64, Fp8, Int8, Tf32};
    let products = [F64, Tf32, Bf16, F16, Fp8, Int8].map(|precision| Product::new(precision, 8192, Seeded::new(1, "")));
    assert_eq!(products.map(|product| product.largest), [2_965_820, 45, 45, 45, 3, 127]);
    let fp8 = products[4];
    let values: std::collections::BTreeSet<_> = (0..200).map(|row| fp8.element(fp8.a, row, 0)).collect();
    assert!(values.into_iter().eq(-3..=3));
}

#[test]
fn right_products_pass() {
    assert_eq!(run(|_, _, _| {}, false), []);
}

#[test]
fn a_wrong_element_is_named_with_its_type() {
    let found = run(|_, product, c| c[24 * 5 + 7] += f64::from(product.precision == Precision::Bf16), false);
    assert_eq!(found.iter().map(Mismatch::to_string).collect::<Vec<_>>(), ["a wrong bf16 product from cuBLAS"]);
    assert!(found[0].detail.starts_with("24×24×24 integers: C[7, 5] is "), "{found:?}");
}

#[test]
fn a_nan_and_two_swapped_elements_are_caught() {
    assert_eq!(run(|_, _, c| c[575] = f64::NAN, false).len(), 3);
    assert_eq!(run(|_, _, c| c.swap(0, 1), false).len(), 3);
}

#[test]
fn an_error_counts_though_a_second_read_is_right() {
    let found = run(|_, _, c| c[30] += 1.0, true);
    assert!(found[0].detail.ends_with("the checksum of column 1 was wrong, but its elements are right"), "{found:?}");
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_products_are_exact_and_show_a_flipped_bit_in_each_type() {
    let mut multiplier = DeviceMultiplier::small(&Device::open(0).unwrap()).unwrap();
    assert_eq!(products::test(&mut multiplier, 1, None).unwrap().mismatches, []);
    let planted = products::test(&mut multiplier, 1, Some(Planted::Bitflip)).unwrap();
    assert_eq!(planted.mismatches.len(), planted.precisions.len());
    assert!(planted.mismatches.iter().all(|found| found.detail.contains("C[682, 1024]")), "{planted:?}");
}
