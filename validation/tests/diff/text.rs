use proptest::prelude::*;
use rankproof_diff::Tolerance;

use crate::{EXACT, is_same};

#[test]
fn text_as_people_save_it_is_the_same() {
    let plain = "step,energy\n1,-0.5\n2,1500.0\n";
    let utf16 = Vec::from_iter("\u{feff}step,energy\r\n1,-0.5\r\n2,1500".encode_utf16().flat_map(u16::to_le_bytes));
    for other in [
        "\u{feff}step,energy\r\n1,-0.5\r\n2,1500.0".as_bytes(),
        b"step, energy\n\n+1 ,  -.50\n2.0,1.5D+03\n\n",
        b"step,energy\r1,-0.5\r2,1500.0\r",
        &utf16,
    ] {
        assert!(is_same(plain, other, EXACT), "{}", String::from_utf8_lossy(other));
    }
}

#[test]
fn lines_are_counted_with_any_ending() {
    for end in ["\n", "\r\n", "\r"] {
        let comparison = crate::compared(["a", "", "1"].join(end), "a\n2", EXACT).unwrap();
        assert!(comparison.to_string().contains("at line 3, number 1"), "{comparison}");
    }
}

#[test]
fn no_tolerance_covers_words_lines_or_digits_that_are_no_double() {
    let wide = Tolerance { rtol: 0.5, ..EXACT };
    for (one, other) in [
        ("energy 1.0", "power 1.0"),
        ("1.0", "1.0 2.0"),
        ("1.0\n", "1.0\n2.0\n"),
        ("1 2\n3", "1\n2 3"),
        ("1.0", "nan"),
        ("1,05", "1,5"),
        ("1e999", "2e999"),
        ("9007199254740993", "9007199254740992"),
        ("12d4", "120000"),
    ] {
        assert!(!is_same(one, other, wide) && !is_same(other, one, EXACT), "{one} and {other}");
    }
}

#[test]
fn bytes_get_no_tolerance() {
    assert!(!is_same([0, 1, 2], [0, 1, 3], Tolerance { atol: 9.0, ..EXACT }) && !is_same([0, 1], [0, 1, 0], EXACT));
    assert!(is_same([0, 1, 2], [0, 1, 2], EXACT));
}

#[test]
fn a_matrix_is_its_values_however_they_are_stored() {
    let general = "%%MatrixMarket matrix coordinate real general\n2 2 4\n2 1 3\n1 2 3\n1 1 0.5\n2 2 0\n";
    let symmetric = "%%MatrixMarket matrix coordinate real symmetric\n% by another program\n2 2 2\n1 1 5e-1\n2 1 3.0\n";
    let dense = "%%MatrixMarket matrix array real general\n2 2\n0.5\n3\n3\n0\n";
    assert!(is_same(general, symmetric, EXACT) && is_same(dense, general, EXACT));
    assert!(!is_same(general.replace("2 2 0", "2 2 1e-9"), symmetric, EXACT));
    assert!(is_same(general.replace("2 2 0", "2 2 1e-9"), symmetric, Tolerance { atol: 1e-8, ..EXACT }));
}

proptest! {
    #[test]
    fn numbers_compare_as_numbers(value in prop::num::f64::NORMAL) {
        let [plain, scientific, next] = [format!("x={value:?};"), format!("x = {value:+.17e} ;"), format!("x={:e};", value.next_down())];
        prop_assert!(is_same(&plain, scientific, EXACT) && !is_same(&plain, &next, EXACT));
        let one_ulp = Tolerance { ulps: 1, ..EXACT };
        prop_assert!(is_same(plain, next, one_ulp));
    }
}
