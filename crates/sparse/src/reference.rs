//! The definitions, as plainly as they can be written. No backend shares this code.

use rankproof_numerics::threads;

use crate::{Csr, Update};

/// One element of a result that is a sum of products.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Expected {
    /// The sum.
    pub value: f64,
    /// The sum of the products' magnitudes, which its rounding bound is made from.
    pub sum_of_magnitudes: f64,
}

/// The product of `rows` with the vector whose element j is `x(j)`.
pub fn multiply(rows: &Csr, x: impl Fn(usize) -> f64 + Sync) -> Vec<Expected> {
    threads::tabulate(0..rows.row_count(), |row| {
        let (columns, values) = rows.row(row);
        let mut total = Expected::default();
        for (&column, value) in columns.iter().zip(values) {
            let product = value * x(column as usize);
            total.value += product;
            total.sum_of_magnitudes += product.abs();
        }
        total
    })
}

/// One element of an updated v.
pub fn update(update: Update, alpha: f64, v: f64, w: f64) -> Expected {
    let (scaled, added) = match update {
        Update::ScaleAdd => (v, w),
        Update::AddScale => (w, v),
    };
    Expected { value: alpha.mul_add(scaled, added), sum_of_magnitudes: (alpha * scaled).abs() + added.abs() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_known_product() {
        let rows = Csr::new(3, vec![0, 2, 2], vec![0, 2], vec![2.0, -3.0]).unwrap();
        let y = multiply(&rows, |column| [5.0, f64::NAN, 7.0][column]);
        assert_eq!(y, [Expected { value: -11.0, sum_of_magnitudes: 31.0 }, Expected::default()]);
    }

    #[test]
    fn known_updates() {
        assert_eq!(update(Update::ScaleAdd, 2.0, 3.0, 10.0).value, 16.0);
        assert_eq!(update(Update::AddScale, 2.0, 3.0, 10.0).value, 23.0);
    }
}
