//! The definitions on ndarray, for any kind of number, and the sizes that their rounding errors scale with.

use ndarray::{Array2, ArrayView1, ArrayView2, Axis, LinalgScalar};
use rankproof_numerics::bounds::LEAST_MAGNITUDE;

/// (L·M)·R, or M·R.
pub fn product<T: LinalgScalar>(left: Option<ArrayView2<T>>, item: ArrayView2<T>, right: ArrayView2<T>) -> Array2<T> {
    left.map_or_else(|| item.dot(&right), |left| left.dot(&item).dot(&right))
}

/// (|L|·|M|)·|R|, or |M|·|R|, from |L|, |M| and |R|.
pub fn product_magnitudes(left: Option<ArrayView2<f64>>, item: ArrayView2<f64>, right: ArrayView2<f64>) -> Array2<f64> {
    left.map_or_else(|| item.dot(&right), |left| (left.dot(&item) + LEAST_MAGNITUDE).dot(&right))
}

/// Mᵀ·diag(d)·N. With N = M it is an item's term of S, and with N = M·v that term times v.
pub fn gram<T: LinalgScalar>(item: ArrayView2<T>, weights: ArrayView1<T>, other: ArrayView2<T>) -> Array2<T> {
    item.t().dot(&(&other * &weights.insert_axis(Axis(1))))
}

/// The magnitudes of Mᵀ·diag(d)·M, from |M| and |d|. Either factor may be the one that was weighted.
pub fn gram_magnitudes(item: ArrayView2<f64>, weights: ArrayView1<f64>) -> Array2<f64> {
    let column_sums = item.sum_axis(Axis(0)) * LEAST_MAGNITUDE;
    gram(item, weights, item) + &column_sums + column_sums.view().insert_axis(Axis(1))
}

#[cfg(test)]
mod tests {
    use super::*;
    use ndarray::array;

    #[test]
    fn known_answers() {
        let (item, right) = (array![[1.0, 2.0], [3.0, 4.0], [0.0, -1.0]], array![[5.0], [-6.0]]);
        assert_eq!(product(None, item.view(), right.view()), array![[-7.0], [-9.0], [6.0]]);
        assert_eq!(product(Some(array![[1.0, -1.0, 2.0]].view()), item.view(), right.view()), array![[14.0]]);
        assert_eq!(gram(item.view(), array![2.0, -1.0, 3.0].view(), item.view()), array![[-7.0, -8.0], [-8.0, -5.0]]);
    }
}
