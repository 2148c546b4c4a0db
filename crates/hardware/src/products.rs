//! Exact products of random integers in each type, with every element checked.
//!
//! For random odd weights w, w·C must equal (A·w)·B modulo 2⁶⁴, which no error in one element of a column survives.
//! The GPU computes both sides with integer arithmetic. The CPU computes a column that fails, to name the element.

mod cublas;
mod cuda;

use rankproof_gpu::Result;
use rankproof_numerics::{Seeded, threads};
use rankproof_report::hardware::{Mismatch, Part, Precision, ProductTest};

use crate::Planted;
pub use cuda::DeviceMultiplier;
pub(crate) use cuda::SOURCE;

/// C = AᵀB. A and B have `order` columns of `depth` integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Product {
    /// The type of A and B.
    pub precision: Precision,
    /// The rows and the columns of C.
    pub order: usize,
    /// The length of each sum.
    pub depth: usize,
    /// The largest magnitude in A and B.
    pub largest: u32,
    /// The random bits of A.
    pub a: Seeded,
    /// Those of B.
    pub b: Seeded,
    /// Those of the weights.
    pub weights: Seeded,
}

impl Product {
    /// The product of this order with the widest integers for which every partial sum is exact.
    pub fn new(precision: Precision, order: usize, data: Seeded) -> Self {
        // Shorter sums leave fp8 some bits, and keep f64 from taking most of the time.
        let (depth, largest_operand, exact_sums_below): (_, u64, u64) = match precision {
            Precision::F64 => (order / 8, 1 << 26, 1 << 53),
            Precision::Tf32 | Precision::F16 => (order, 1 << 11, 1 << 24),
            Precision::Bf16 => (order, 1 << 8, 1 << 24),
            Precision::Fp8 => (order / 8, 1 << 4, 1 << 14),
            Precision::Int8 => (order, 127, 1 << 31),
        };
        let largest = ((exact_sums_below - 1) / depth as u64).isqrt().min(largest_operand) as u32;
        Self { precision, order, depth, largest, a: data.child(0), b: data.child(1), weights: data.child(2) }
    }

    /// The multiplications and additions that it takes.
    pub fn operations(&self) -> u64 {
        2 * (self.order * self.order * self.depth) as u64
    }

    /// An element of the operand with these random bits.
    pub fn element(&self, operand: Seeded, row: usize, column: usize) -> i64 {
        let draw = operand.bits(column * self.depth + row) >> 32;
        ((draw * u64::from(2 * self.largest + 1)) >> 32) as i64 - i64::from(self.largest)
    }

    /// A column of C, by its definition.
    pub fn column(&self, column: usize) -> Vec<i64> {
        let of_b: Vec<_> = (0..self.depth).map(|k| self.element(self.b, k, column)).collect();
        let mut of_c = vec![0; self.order];
        threads::for_pieces(&mut of_c, 256, |first, piece| {
            for (sum, row) in piece.iter_mut().zip(first..) {
                *sum = of_b.iter().enumerate().map(|(k, b)| self.element(self.a, k, row) * b).sum();
            }
        });
        of_c
    }
}

/// What computes products. Its work is queued, and done in order.
pub trait Multiplier {
    /// The order of its products.
    fn order(&self) -> usize;

    /// The types that it has.
    fn precisions(&self) -> Vec<Precision>;

    /// Queues the making of A and B, and the product.
    fn multiply(&mut self, product: &Product) -> Result<()>;

    /// Flips the lowest bit of one element of C.
    fn flip(&mut self, product: &Product, row: usize, column: usize) -> Result<()>;

    /// For each column of C, (A·w)·B and w·C.
    fn projections(&mut self, product: &Product) -> Result<Vec<[u64; 2]>>;

    /// A column of C.
    fn column(&mut self, product: &Product, column: usize) -> Result<Vec<f64>>;
}

/// Checks every element of the product that was queued last, in which a bit is first flipped if `flips`.
pub fn check(multiplier: &mut impl Multiplier, product: &Product, flips: bool) -> Result<Option<Mismatch>> {
    if flips {
        multiplier.flip(product, product.order / 3, product.order / 2)?;
    }
    let projections = multiplier.projections(product)?;
    let Some(column) = projections.iter().position(|[expected, actual]| expected != actual) else { return Ok(None) };
    // An error that has been seen counts, whatever a second look shows.
    let unrepeated =
        || mismatch(product, format!("the checksum of column {column} was wrong, but its elements are right"));
    Ok(Some(check_column(multiplier, product, column)?.unwrap_or_else(unrepeated)))
}

/// One product in each type. A random column of each is computed on the CPU too, which relies on no kernel.
pub fn test(multiplier: &mut impl Multiplier, seed: u64, planted: Option<Planted>) -> Result<ProductTest> {
    let mut test = ProductTest { precisions: multiplier.precisions(), mismatches: Vec::new() };
    for &precision in &test.precisions {
        let data = Seeded::new(seed, "products").child(precision as usize);
        let product = Product::new(precision, multiplier.order(), data);
        multiplier.multiply(&product)?;
        test.mismatches.extend(match check(multiplier, &product, planted == Some(Planted::Bitflip))? {
            None => check_column(multiplier, &product, data.bits(3) as usize % product.order)?,
            found => found,
        });
    }
    Ok(test)
}

fn check_column(multiplier: &mut impl Multiplier, product: &Product, column: usize) -> Result<Option<Mismatch>> {
    let (expected, actual) = (product.column(column), multiplier.column(product, column)?);
    Ok((0..product.order)
        .find(|&row| actual[row] != expected[row] as f64)
        .map(|row| mismatch(product, format!("C[{row}, {column}] is {:?}, not {}", actual[row], expected[row]))))
}

fn mismatch(product: &Product, what: String) -> Mismatch {
    let Product { precision, order, depth, .. } = product;
    Mismatch {
        part: Part::Product { product: *precision },
        detail: format!("{order}×{order}×{depth} integers: {what}"),
    }
}
