use bytemuck::{Pod, Zeroable};
use rankproof_gpu::cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO;
use rankproof_gpu::{Device, DeviceBuffer, Grid, Kernel, Parameter, Result, Source, WARP, launch};
use rankproof_numerics::{BackendError, Memory, Seeded};
use rankproof_report::hardware::Precision;
use strum::IntoEnumIterator;

use super::cublas::{Cublas, Plan, element_bytes};
use super::{Multiplier, Product};

pub const SOURCE: Source = Source::new("products.cu", include_str!("../../kernels/products.cu"));

const COLUMNS_PER_THREAD: usize = 32;
const SMALLEST_ORDER: usize = 1024;
/// A and B in tf32, and C in f64.
const BYTES_PER_ELEMENT: u64 = 16;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Shape {
    precision: u32,
    order: u32,
    depth: u32,
    largest: u32,
}

/// cuBLAS on a real GPU, with room for one product.
pub struct DeviceMultiplier {
    device: Device,
    order: usize,
    a: DeviceBuffer<u32>,
    b: DeviceBuffer<u32>,
    c: DeviceBuffer<u32>,
    /// A·w, (A·w)·B and w·C, each with `order` words.
    sums: DeviceBuffer<u64>,
    make_a: Kernel,
    make_b: Kernel,
    project_c: Kernel,
    plans: Vec<Plan>,
    cublas: Cublas,
}

impl DeviceMultiplier {
    /// The smallest products that reach every multiprocessor of a large GPU.
    pub fn small(device: &Device) -> Result<Self> {
        Self::new(device, 2 * SMALLEST_ORDER)
    }

    /// Products that keep the tensor cores busy for milliseconds, as far as they fit in half of `bytes`.
    pub fn large(device: &Device, bytes: u64) -> Result<Self> {
        let wanted = if device.multiprocessors() >= 64 { 8192 } else { 4096 };
        let fitting = 1 << (bytes / 2 / BYTES_PER_ELEMENT).isqrt().max(1).ilog2();
        let mut multiplier = Self::new(device, fitting.clamp(SMALLEST_ORDER, wanted))?;
        // Where f64 is many times slower than f32, its products would take most of the time and draw little power.
        if device.attribute(CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO)? > 4 {
            multiplier.plans.retain(|plan| plan.precision() != Precision::F64);
        }
        Ok(multiplier)
    }

    fn new(device: &Device, order: usize) -> Result<Self> {
        let (module, cublas) = (device.load(&SOURCE)?, Cublas::new(device)?);
        let mut plans = Vec::new();
        for precision in Precision::iter().filter(|&precision| device.architecture() >= first_architecture(precision)) {
            plans.extend(cublas.plan(&Product::new(precision, order, Seeded::from_key(0)))?);
        }
        // Every supported GPU has this type, and the measurement of speed relies on it.
        if plans.iter().all(|plan| plan.precision() != Precision::F16) {
            let what = "cuBLAS has no f16 product for this GPU".into();
            return Err(BackendError::Missing { what, remedy: "use the libraries of a CUDA version that supports it" });
        }
        let words = |per_element: usize| DeviceBuffer::uncleared(device, per_element * order * order);
        Ok(Self {
            device: device.clone(),
            order,
            a: words(1)?,
            b: words(1)?,
            c: words(2)?,
            sums: device.zeros(3 * order)?,
            make_a: module.kernel("make_a")?,
            make_b: module.kernel("make_b")?,
            project_c: module.kernel("project_c")?,
            plans,
            cublas,
        })
    }

    /// The device memory that it holds.
    pub fn bytes(&self) -> u64 {
        BYTES_PER_ELEMENT * (self.order * self.order) as u64
    }

    /// Queues the product of the operands that were made last.
    pub(crate) fn multiply_again(&mut self, product: &Product) -> Result<()> {
        let plan = self.plans.iter().find(|plan| plan.precision() == product.precision);
        self.cublas.multiply(plan.expect("the type is one of `precisions`"), [&self.a, &self.b], &mut self.c)
    }

    /// It panics unless the buffers hold this product.
    fn shape(&self, product: &Product) -> Shape {
        let &Product { precision, order, depth, largest, .. } = product;
        assert!(
            order == self.order && depth <= order && depth * element_bytes(precision).0 <= order * size_of::<u32>()
        );
        Shape { precision: precision as u32, order: order as u32, depth: depth as u32, largest }
    }

    /// The first word of an element of C.
    fn word_of(&self, product: &Product, row: usize, column: usize) -> usize {
        (column * self.order + row) * element_bytes(product.precision).1 / size_of::<u32>()
    }
}

/// Where tensor cores got the type. Before Ampere, f64 runs on the ordinary units.
fn first_architecture(precision: Precision) -> u32 {
    match precision {
        Precision::F64 | Precision::F16 => 70,
        Precision::Int8 => 75,
        Precision::Tf32 | Precision::Bf16 => 80,
        Precision::Fp8 => 89,
    }
}

impl Multiplier for DeviceMultiplier {
    fn order(&self) -> usize {
        self.order
    }

    fn precisions(&self) -> Vec<Precision> {
        self.plans.iter().map(Plan::precision).collect()
    }

    fn multiply(&mut self, product: &Product) -> Result<()> {
        let (shape, order) = (self.shape(product), self.order);
        let shape = Parameter::of_struct(&shape);
        let mut by_rows = Grid::covering(product.depth);
        by_rows.blocks[1] = order / COLUMNS_PER_THREAD;
        self.device.clear(&mut self.sums)?;
        let (weighted_a, expected) = self.sums.split_at_mut(order);
        // SAFETY: `shape` checks that the buffers hold the operands, and each sum has `order` words.
        unsafe {
            launch!(self.make_a, by_rows, self.a, shape, product.a.key(), product.weights.key(), weighted_a)?;
            launch!(self.make_b, Grid::covering(order * WARP), self.b, shape, product.b.key(), weighted_a, expected)?;
        }
        self.multiply_again(product)
    }

    fn flip(&mut self, product: &Product, row: usize, column: usize) -> Result<()> {
        let word = self.word_of(product, row, column);
        self.device.edit(&mut self.c[word..=word], |words: &mut [u32]| words[0] ^= 1)
    }

    fn projections(&mut self, product: &Product) -> Result<Vec<[u64; 2]>> {
        let (shape, order) = (self.shape(product), self.order);
        let (grid, actual) = (Grid::covering(order * WARP), &mut self.sums[2 * order..]);
        // SAFETY: `shape` checks that the buffer holds C, and `actual` has a word for each column.
        unsafe { launch!(self.project_c, grid, self.c, Parameter::of_struct(&shape), product.weights.key(), actual) }?;
        let sums = self.device.download(&self.sums[order..])?;
        Ok((0..order).map(|column| [sums[column], sums[order + column]]).collect())
    }

    fn column(&mut self, product: &Product, column: usize) -> Result<Vec<f64>> {
        let words =
            self.device.download(&self.c[self.word_of(product, 0, column)..self.word_of(product, 0, column + 1)])?;
        Ok(match product.precision {
            Precision::F64 => bytemuck::pod_collect_to_vec(&words),
            Precision::Int8 => words.into_iter().map(|word| f64::from(word as i32)).collect(),
            _ => words.into_iter().map(|word| f32::from_bits(word).into()).collect(),
        })
    }
}
