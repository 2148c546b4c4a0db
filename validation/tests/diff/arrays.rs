use proptest::prelude::*;
use rankproof_diff::Tolerance;

use crate::{EXACT, compared, doubles, is_same, npy};

/// numpy's types, each with the bytes of a value and of one part of it.
const TYPES: [(&str, usize, usize); 10] = [
    ("f8", 8, 8),
    ("f4", 4, 4),
    ("f2", 2, 2),
    ("c16", 16, 8),
    ("c8", 8, 4),
    ("i8", 8, 8),
    ("i4", 4, 4),
    ("u2", 2, 2),
    ("u8", 8, 8),
    ("i1", 1, 1),
];

fn pair_passes(actual: f64, expected: f64, tolerance: Tolerance) -> bool {
    is_same(doubles(&[1], &[actual]), doubles(&[1], &[expected]), tolerance)
}

proptest! {
    #[test]
    fn byte_order_and_layout_do_not_count_and_any_flipped_bit_does(
        (kind, width, part) in prop::sample::select(&TYPES[..]),
        shape in prop::array::uniform3(1..5usize),
        random in prop::collection::vec(any::<u8>(), 64 * 16),
        flipped: usize,
    ) {
        let [first, second, third] = shape;
        let mut plain = random[..first * second * third * width].to_vec();
        let c_place = |place: usize| (place % first * second + place / first % second) * third + place / first / second;
        let mut other = Vec::from_iter((0..plain.len() / width).flat_map(|place| &plain[c_place(place) * width..][..width]).copied());
        other.chunks_mut(part).for_each(<[u8]>::reverse);
        let other = npy(&format!(">{kind}"), true, &shape, &other);
        let whole = npy(&format!("<{kind}"), false, &shape, &plain);
        prop_assert!(is_same(whole, &other, EXACT));

        let bit = flipped % (8 * plain.len());
        plain[bit / 8] ^= 1 << (bit % 8);
        let (value, text) = (bit / 8 / width, compared(npy(&format!("<{kind}"), false, &shape, &plain), &other, EXACT).unwrap().to_string());
        let place = format!("at {:?}:", [value / third / second, value / third % second, value % third]);
        prop_assert!(text.contains(&place) && text.contains(&format!("bit {} is flipped", bit % (8 * width))), "{}", text);
    }

    #[test]
    fn ulps_count_the_steps_between_two_floats(start in prop::num::f64::NORMAL | prop::num::f64::SUBNORMAL, steps in 2..50u64) {
        let end = (0..steps).fold(start, |value, _| value.next_up());
        prop_assume!(end.is_finite());
        let passes = |ulps| pair_passes(start, end, Tolerance { ulps, ..EXACT });
        prop_assert_eq!([passes(steps), passes(steps - 1)], [true, false]);
    }

    #[test]
    fn rtol_and_atol_are_numpys(actual in -4.0..4.0f64, expected in -4.0..4.0f64, rtol in 0.0..1.0f64, atol in 0.0..1.0f64) {
        let is_close = (actual - expected).abs() <= atol + rtol * expected.abs();
        prop_assert_eq!(pair_passes(actual, expected, Tolerance { rtol, atol, ulps: 0 }), is_close);
    }

    #[test]
    fn the_tolerance_that_is_called_needed_is_enough(pairs in prop::collection::vec((-1e3..1e3f64, -1e3..1e3f64), 1..20)) {
        let (first, second): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        let [first, second] = [first, second].map(|values| doubles(&[values.len()], &values));
        let (Some(ulps), Some(atol)) = compared(&first, &second, EXACT).unwrap().needed_tolerance() else { panic!("both exist") };
        let tolerances = [Tolerance { ulps, ..EXACT }, Tolerance { atol, ..EXACT }, Tolerance { ulps: ulps - 1, ..EXACT }];
        prop_assert_eq!(tolerances.map(|tolerance| is_same(&first, &second, tolerance)), [true, true, false]);
    }
}

#[test]
fn no_tolerance_lets_a_nan_or_an_infinity_pass_for_a_number() {
    let widest = Tolerance { ulps: u64::MAX, rtol: f64::MAX, atol: f64::MAX };
    for odd in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
        assert!(!pair_passes(odd, f64::MAX, widest) && !pair_passes(1.0, odd, widest) && pair_passes(odd, odd, EXACT));
    }
    assert!(!pair_passes(f64::INFINITY, f64::NEG_INFINITY, widest));
    for (one, other) in [(f64::NAN, -f64::NAN), (0.0, -0.0)] {
        assert!(!pair_passes(one, other, EXACT) && pair_passes(one, other, Tolerance { ulps: 1, ..EXACT }));
    }
}

#[test]
fn integers_have_no_ulps_and_keep_their_last_digit() {
    let [one, other] = [i64::MAX, i64::MAX - 1].map(|value| npy("<i8", false, &[], &value.to_le_bytes()));
    let tolerances =
        [Tolerance { ulps: 9, ..EXACT }, Tolerance { atol: 0.5, ..EXACT }, Tolerance { atol: 1.0, ..EXACT }];
    assert_eq!(tolerances.map(|tolerance| is_same(&one, &other, tolerance)), [false, false, true]);
}

#[test]
fn a_complex_value_is_judged_by_its_modulus() {
    let complex = |parts: [f64; 2]| npy("<c16", false, &[1], parts.map(f64::to_le_bytes).as_flattened());
    let passes = |rtol| is_same(complex([1003.0, 4.0]), complex([1000.0, 0.0]), Tolerance { rtol, ..EXACT });
    assert_eq!([passes(0.0051), passes(0.0049)], [true, false]);
}

#[test]
fn other_types_are_compared_only_with_a_distance() {
    let (single, double) = (npy("<f4", false, &[1], &0.1f32.to_le_bytes()), doubles(&[1], &[0.1]));
    let tolerances = [EXACT, Tolerance { rtol: 1e-9, ..EXACT }, Tolerance { rtol: 1e-7, ..EXACT }];
    assert_eq!(tolerances.map(|tolerance| is_same(&single, &double, tolerance)), [false, false, true]);
}

#[test]
fn a_difference_is_found_in_any_block_of_a_large_array() {
    let values = Vec::from_iter((0..300_001).map(f64::from));
    for place in [0, 131_071, 131_072, 300_000] {
        let mut other = values.clone();
        other[place] += 0.5;
        let text = compared(doubles(&[300_001], &other), doubles(&[300_001], &values), EXACT).unwrap().to_string();
        assert!(text.contains(&format!("at [{place}]")) && text.ends_with("DIFFERENT: 1 of 300001 values"), "{text}");
    }
}

#[test]
fn an_array_that_is_cut_short_or_too_long_is_unreadable() {
    let whole = doubles(&[2, 2], &[1.0; 4]);
    for damaged in [
        doubles(&[2, 2], &[1.0; 3]),
        doubles(&[2, 2], &[1.0; 5]),
        whole[..whole.len() - 1].into(),
        npy("<f8", true, &[2, 2], &[0; 8]),
    ] {
        for other in [&whole, &damaged] {
            assert!(compared(&damaged, other, EXACT).is_err() && compared(other, &damaged, EXACT).is_err());
        }
    }
}
