//! Products through cuBLASLt, which unlike the classic interface has fp8.

use std::ffi::c_void;
use std::ptr;

use rankproof_gpu::cudarc::cublas::sys::cublasOperation_t;
use rankproof_gpu::cudarc::cublaslt::result::{self, CublasError};
use rankproof_gpu::cudarc::cublaslt::sys::{self, cublasComputeType_t as Compute, cudaDataType as Type};
use rankproof_gpu::{Device, DeviceBuffer, DeviceSlice, During, Library, Result};
use rankproof_report::hardware::Precision;

use super::Product;

/// What NVIDIA recommends for Hopper and later.
const WORKSPACE_BYTES: usize = 32 << 20;

/// The bytes of an element of A or B, and of C.
pub fn element_bytes(precision: Precision) -> (usize, usize) {
    match precision {
        Precision::F64 => (8, 8),
        Precision::Tf32 => (4, 4),
        Precision::Bf16 | Precision::F16 => (2, 4),
        Precision::Fp8 | Precision::Int8 => (1, 4),
    }
}

/// The types of A and B, of C, and of the computation.
fn types(precision: Precision) -> (Type, Type, Compute) {
    match precision {
        Precision::F64 => (Type::CUDA_R_64F, Type::CUDA_R_64F, Compute::CUBLAS_COMPUTE_64F),
        Precision::Tf32 => (Type::CUDA_R_32F, Type::CUDA_R_32F, Compute::CUBLAS_COMPUTE_32F_FAST_TF32),
        Precision::Bf16 => (Type::CUDA_R_16BF, Type::CUDA_R_32F, Compute::CUBLAS_COMPUTE_32F),
        Precision::F16 => (Type::CUDA_R_16F, Type::CUDA_R_32F, Compute::CUBLAS_COMPUTE_32F),
        Precision::Fp8 => (Type::CUDA_R_8F_E4M3, Type::CUDA_R_32F, Compute::CUBLAS_COMPUTE_32F),
        Precision::Int8 => (Type::CUDA_R_8I, Type::CUDA_R_32I, Compute::CUBLAS_COMPUTE_32I),
    }
}

/// An object of cuBLASLt's, with the function that destroys it.
struct Owned<T>(*mut T, unsafe fn(*mut T) -> std::result::Result<(), CublasError>);

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the object is live, and has no other owner.
        let _ = unsafe { self.1(self.0) };
    }
}

/// How cuBLASLt computes products of one type and shape.
pub struct Plan {
    precision: Precision,
    shape: (usize, usize),
    operation: Owned<sys::cublasLtMatmulDescOpaque_t>,
    operand: Owned<sys::cublasLtMatrixLayoutOpaque_t>,
    result: Owned<sys::cublasLtMatrixLayoutOpaque_t>,
    algorithm: sys::cublasLtMatmulAlgo_t,
}

impl Plan {
    pub fn precision(&self) -> Precision {
        self.precision
    }
}

pub struct Cublas {
    device: Device,
    // Dropping a buffer waits for the queued work, so it goes before the handle.
    workspace: DeviceBuffer<u8>,
    handle: Owned<sys::cublasLtContext>,
}

impl Cublas {
    pub fn new(device: &Device) -> Result<Self> {
        // libcublas cannot be loaded without libcublasLt.
        Library::Cublas.require()?;
        let workspace = DeviceBuffer::uncleared(device, WORKSPACE_BYTES)?;
        let handle = Owned(result::create_handle().during("starting cuBLAS")?, result::destroy_handle);
        Ok(Self { device: device.clone(), workspace, handle })
    }

    /// None if this cuBLAS has no such product for this GPU.
    pub fn plan(&self, product: &Product) -> Result<Option<Plan>> {
        self.device.bind()?;
        match self.try_plan(product) {
            Err(CublasError(sys::cublasStatus_t::CUBLAS_STATUS_NOT_SUPPORTED)) => Ok(None),
            other => other.map(Some).during("planning a product with cuBLAS"),
        }
    }

    fn try_plan(&self, &Product { precision, order, depth, .. }: &Product) -> std::result::Result<Plan, CublasError> {
        let (operand_type, result_type, compute) = types(precision);
        let layout = |of, rows: usize| {
            let layout = result::create_matrix_layout(of, rows as u64, order as u64, rows as i64);
            layout.map(|layout| Owned(layout, result::destroy_matrix_layout))
        };
        let (operand, c) = (layout(operand_type, depth)?, layout(result_type, order)?);
        let operation = Owned(result::create_matmul_desc(compute, result_type)?, result::destroy_matmul_desc);
        let preference = Owned(result::create_matmul_pref()?, result::destroy_matmul_pref);
        let (transposed, workspace_bytes) = (cublasOperation_t::CUBLAS_OP_T, WORKSPACE_BYTES as u64);
        // SAFETY: all objects are live, and each attribute has the size that is given with it.
        let found = unsafe {
            result::set_matmul_desc_attribute(
                operation.0,
                sys::cublasLtMatmulDescAttributes_t::CUBLASLT_MATMUL_DESC_TRANSA,
                ptr::from_ref(&transposed).cast(),
                size_of_val(&transposed),
            )?;
            result::set_matmul_pref_attribute(
                preference.0,
                sys::cublasLtMatmulPreferenceAttributes_t::CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                ptr::from_ref(&workspace_bytes).cast(),
                size_of_val(&workspace_bytes),
            )?;
            result::get_matmul_algo_heuristic(self.handle.0, operation.0, operand.0, operand.0, c.0, c.0, preference.0)?
        };
        Ok(Plan { precision, shape: (order, depth), operation, operand, result: c, algorithm: found.algo })
    }

    /// Queues C ← AᵀB. It panics if a slice is too short.
    pub fn multiply(&self, plan: &Plan, [a, b]: [&DeviceSlice<u32>; 2], c: &mut DeviceSlice<u32>) -> Result<()> {
        let ((order, depth), (operand_bytes, result_bytes)) = (plan.shape, element_bytes(plan.precision));
        assert!(a.bytes().min(b.bytes()) >= order * depth * operand_bytes && c.bytes() >= order * order * result_bytes);
        // α has the type of C. β is zero in any type.
        let one: *const c_void = match plan.precision {
            Precision::F64 => ptr::from_ref(&1f64).cast(),
            Precision::Int8 => ptr::from_ref(&1i32).cast(),
            _ => ptr::from_ref(&1f32).cast(),
        };
        self.device.bind()?;
        // SAFETY: the assertion keeps each matrix inside its slice, and only this stream uses the workspace.
        unsafe {
            result::matmul(
                self.handle.0,
                plan.operation.0,
                one,
                ptr::from_ref(&0u64).cast(),
                a.as_raw(),
                plan.operand.0,
                b.as_raw(),
                plan.operand.0,
                c.as_raw(),
                plan.result.0,
                c.as_raw(),
                plan.result.0,
                &plan.algorithm,
                self.workspace.as_raw(),
                WORKSPACE_BYTES,
                self.device.stream().cu_stream().cast(),
            )
        }
        .during("multiplying with cuBLAS")
    }
}
