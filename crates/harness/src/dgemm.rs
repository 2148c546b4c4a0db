//! The plain product of square matrices, by the library that is fastest at it.

use anyhow::Result;
use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use rankproof_gpu::{Blas, Device, DeviceSlice, Gemm, Operand};
use rankproof_numerics::{Host, Memory};

type Matrix<D> = <<D as Dgemm>::Memory as Memory>::Slice<f64>;

pub(crate) trait Dgemm {
    type Memory: Memory;

    fn memory(&self) -> &Self::Memory;

    /// Queues C ← A·B, all of order `n` and column-major.
    fn multiply(&self, n: usize, a: &Matrix<Self>, b: &Matrix<Self>, c: &mut Matrix<Self>) -> Result<()>;
}

pub(crate) struct OnCpu;

impl Dgemm for OnCpu {
    type Memory = Host;

    fn memory(&self) -> &Host {
        &Host
    }

    fn multiply(&self, n: usize, a: &[f64], b: &[f64], c: &mut [f64]) -> Result<()> {
        let [a, b] = [a, b].map(|values| MatRef::from_column_major_slice(values, n, n));
        let threads = if rayon::current_num_threads() == 1 { Par::Seq } else { Par::rayon(0) };
        matmul(MatMut::from_column_major_slice_mut(c, n, n), Accum::Replace, a, b, 1.0, threads);
        Ok(())
    }
}

pub(crate) struct OnGpu {
    device: Device,
    blas: Blas,
}

impl OnGpu {
    pub fn new(device: &Device) -> Result<Self> {
        Ok(Self { device: device.clone(), blas: Blas::new(device)? })
    }
}

impl Dgemm for OnGpu {
    type Memory = Device;

    fn memory(&self) -> &Device {
        &self.device
    }

    fn multiply(&self, n: usize, a: &DeviceSlice<f64>, b: &DeviceSlice<f64>, c: &mut DeviceSlice<f64>) -> Result<()> {
        Ok(self.blas.gemm(Gemm::new(n, n, n), Operand::new(a, n), Operand::new(b, n), Operand::new(c, n))?)
    }
}
