//! `rankproof diff` and `rankproof verify`.

mod agreement;
mod arrays;
mod command;
mod text;
mod verify;

use rankproof_diff::{Comparison, Tolerance};

const EXACT: Tolerance = Tolerance { ulps: 0, rtol: 0.0, atol: 0.0 };

/// A `.npy` file with this type, in C or Fortran order.
fn npy(descr: &str, is_fortran: bool, shape: &[usize], data: &[u8]) -> Vec<u8> {
    let (order, shape) = (if is_fortran { "True" } else { "False" }, shape.iter().map(|length| format!("{length},")));
    let header =
        format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': ({}), }}", shape.collect::<String>());
    [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:<117}\n").as_bytes(), data].concat()
}

fn doubles(shape: &[usize], values: &[f64]) -> Vec<u8> {
    npy("<f8", false, shape, &Vec::from_iter(values.iter().flat_map(|value| value.to_le_bytes())))
}

/// Of two files with these contents. Without a tolerance, their digests must agree with it.
fn compared(first: impl AsRef<[u8]>, second: impl AsRef<[u8]>, tolerance: Tolerance) -> anyhow::Result<Comparison> {
    let folders = [first.as_ref(), second.as_ref()].map(|contents| {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("file"), contents).map(|()| folder).unwrap()
    });
    let comparison =
        rankproof_diff::compare(&folders[0].path().join("file"), &folders[1].path().join("file"), tolerance)?;
    let digests = folders.each_ref().map(|folder| rankproof_diff::digest(folder.path()).unwrap());
    assert!(!tolerance.is_exact() || comparison.is_same() == (digests[0] == digests[1]), "{comparison}");
    Ok(comparison)
}

fn is_same(first: impl AsRef<[u8]>, second: impl AsRef<[u8]>, tolerance: Tolerance) -> bool {
    compared(first, second, tolerance).unwrap().is_same()
}
