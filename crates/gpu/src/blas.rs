use cudarc::cublas::CudaBlas;
use cudarc::cublas::sys::{self, cublasOperation_t};

use crate::{Device, DeviceSlice, During, Library, Result};

/// cuBLAS on a device's stream.
#[derive(Debug)]
pub struct Blas {
    device: Device,
    blas: CudaBlas,
}

/// The sizes and factors of C ← α·op(A)·op(B) + β·C. All matrices are column-major, as in cuBLAS.
#[derive(Clone, Copy, Debug)]
pub struct Gemm {
    /// Rows of C.
    pub m: usize,
    /// Columns of C.
    pub n: usize,
    /// The length of each sum.
    pub k: usize,
    /// α.
    pub alpha: f64,
    /// β. With 0, C is not read.
    pub beta: f64,
    /// How many such products.
    pub batch: usize,
}

impl Gemm {
    /// One C ← op(A)·op(B).
    pub fn new(m: usize, n: usize, k: usize) -> Self {
        Self { m, n, k, alpha: 1.0, beta: 0.0, batch: 1 }
    }
}

/// How one matrix of a [`Gemm`] lies in its slice.
#[derive(Clone, Copy, Debug)]
pub struct Operand<S> {
    values: S,
    leading: usize,
    stride: usize,
    transposed: bool,
}

impl<S> Operand<S> {
    /// A matrix whose columns start `leading` elements apart, the same for the whole batch.
    pub fn new(values: S, leading: usize) -> Self {
        Self { values, leading, stride: 0, transposed: false }
    }

    /// The matrix enters the product transposed. C cannot be.
    pub fn transposed(self) -> Self {
        Self { transposed: true, ..self }
    }

    /// The matrices of a batch start `stride` elements apart.
    pub fn strided(self, stride: usize) -> Self {
        Self { stride, ..self }
    }

    fn operation(&self) -> cublasOperation_t {
        if self.transposed { cublasOperation_t::CUBLAS_OP_T } else { cublasOperation_t::CUBLAS_OP_N }
    }

    /// The elements that `batch` matrices span, if op(matrix) is `rows` × `columns`. A span past
    /// `usize::MAX` saturates, and no slice is as long as that.
    fn span(&self, rows: usize, columns: usize, batch: usize) -> usize {
        let (rows, columns) = if self.transposed { (columns, rows) } else { (rows, columns) };
        if rows == 0 || columns == 0 {
            return 0;
        }
        let last_column =
            (batch - 1).saturating_mul(self.stride).saturating_add((columns - 1).saturating_mul(self.leading));
        last_column.saturating_add(rows)
    }
}

impl Blas {
    /// Loads cuBLAS.
    pub fn new(device: &Device) -> Result<Self> {
        Library::Cublas.require()?;
        Ok(Self { device: device.clone(), blas: CudaBlas::new(device.stream().clone()).during("starting cuBLAS")? })
    }

    /// The handle for raw calls, with its GPU made the calling thread's.
    pub fn handle(&self) -> Result<sys::cublasHandle_t> {
        self.device.bind()?;
        Ok(*self.blas.handle())
    }

    /// Queues the product. It panics if a slice is too short for its matrices.
    pub fn gemm(
        &self,
        gemm: Gemm,
        a: Operand<&DeviceSlice<f64>>,
        b: Operand<&DeviceSlice<f64>>,
        c: Operand<&mut DeviceSlice<f64>>,
    ) -> Result<()> {
        const ACTION: &str = "multiplying with cuBLAS";
        let Gemm { m, n, k, alpha, beta, batch } = gemm;
        if m == 0 || n == 0 || batch == 0 {
            return Ok(());
        }
        assert!(a.span(m, k, batch) <= a.values.len(), "A is too short");
        assert!(b.span(k, n, batch) <= b.values.len(), "B is too short");
        assert!(!c.transposed && c.span(m, n, batch) <= c.values.len(), "C is too short or transposed");
        let int = |size: usize| i32::try_from(size).during(ACTION);
        let (handle, m, n, k) = (self.handle()?, int(m)?, int(n)?, int(k)?);
        let (lda, ldb, ldc) = (int(a.leading.max(1))?, int(b.leading.max(1))?, int(c.leading)?);
        let [a_start, b_start, c_start] = [a.values, b.values, c.values].map(DeviceSlice::as_raw::<f64>);
        let (op_a, op_b) = (a.operation(), b.operation());
        // SAFETY: the assertions keep every matrix inside its slice.
        unsafe {
            if batch == 1 {
                sys::cublasDgemm_v2(
                    handle, op_a, op_b, m, n, k, &alpha, a_start, lda, b_start, ldb, &beta, c_start, ldc,
                )
            } else {
                let [stride_a, stride_b, stride_c] = [a.stride, b.stride, c.stride].map(|stride| stride as i64);
                sys::cublasDgemmStridedBatched(
                    handle,
                    op_a,
                    op_b,
                    m,
                    n,
                    k,
                    &alpha,
                    a_start,
                    lda,
                    stride_a,
                    b_start,
                    ldb,
                    stride_b,
                    &beta,
                    c_start,
                    ldc,
                    stride_c,
                    int(batch)?,
                )
            }
        }
        .result()
        .during(ACTION)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_that_would_wrap_fits_no_slice() {
        assert_eq!(Operand::new((), 4).strided(20).span(3, 5, 2), 39);
        assert_eq!(Operand::new((), 1).strided(1 << 63).span(1, 1, 3), usize::MAX);
        assert_eq!(Operand::new((), 1).strided(usize::MAX).span(1, 1, 2), usize::MAX);
        assert_eq!(Operand::new((), 1 << 62).transposed().span(5, 1, 1), usize::MAX);
    }
}
