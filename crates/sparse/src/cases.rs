//! What `rankproof sparse` and `rankproof run` compute, check and time.

mod combined;
mod problem;
mod product;
mod vector;

use std::path::PathBuf;

use anyhow::Result;
use rankproof_harness::{Backend, Case, InputArray, Judge, Output, SameBits, Site, Size, Workload, Workloads};

use crate::{Cpu, Cuda, Format, Generator, Kernels, Vendor};
use combined::Combined;
use problem::Problem;
use product::Product;
use vector::{Operation, Operations, VectorTrial};

/// Products with one matrix, and operations on vectors as long as its y.
pub struct Sparse {
    /// The matrix.
    pub input: Input,
    /// The formats to multiply in. With none, every one that the backend has.
    pub formats: Vec<Format>,
    /// The user's x. Without it, x is generated.
    pub x: Option<Box<dyn InputArray>>,
    /// Whether to run the vector operations and the combined step too.
    pub vector_operations: bool,
}

/// Where the matrix comes from.
#[derive(Clone, Debug)]
pub enum Input {
    /// A Matrix Market file.
    File(PathBuf),
    /// A generator.
    Generated(Generator),
    /// There is none, only vectors of this length.
    Vectors(usize),
}

impl Sparse {
    /// Only the products, in these formats.
    pub fn products(input: Input, formats: &[Format]) -> Self {
        Self { input, formats: formats.into(), x: None, vector_operations: false }
    }

    /// Every case that `input` allows.
    pub fn everything(input: Input) -> Self {
        Self { vector_operations: true, ..Self::products(input, &[]) }
    }

    fn run_on<K: Kernels>(
        &self,
        kernels: &K,
        backend: Backend,
        problem: &Problem,
        judge: &mut dyn Judge,
    ) -> Result<Option<Vec<f64>>> {
        let case =
            |name: &str, same_bits| Case { same_bits, ..Case::new(format!("sparse/{name}"), backend, &problem.name) };
        // cuSPARSE adds with atomics, and cuBLAS rounds in an order of its own.
        let promise = |ours, vendors| if backend == Backend::Vendor { vendors } else { ours };
        let mut first_y = None;
        let formats = if self.formats.is_empty() { K::FORMATS } else { &self.formats };
        for &format in formats.iter().filter(|_| problem.has_matrix()) {
            let ours =
                if matches!(format, Format::Csr | Format::Auto) { SameBits::RankCounts } else { SameBits::Repeats };
            let vendor_id = (!Vendor::FORMATS.contains(&format)).then(|| "sparse/spmv/csr".into());
            let case =
                Case { is_product: true, vendor_id, ..case(&format!("spmv/{format}"), promise(ours, SameBits::Never)) };
            let result =
                judge.case(case, &mut |operands| Ok(Box::new(Product::new(kernels, problem, format, operands)?)))?;
            first_y.get_or_insert(result);
        }
        if self.vector_operations {
            let operations = || Operations::new(kernels, problem, backend != Backend::Vendor);
            for operation in Operation::ALL {
                let case = case(operation.name(), promise(SameBits::Everywhere, SameBits::Repeats));
                judge.case(case, &mut |_| Ok(Box::new(VectorTrial::new(operations()?, operation))))?;
            }
            if problem.has_matrix() {
                let case =
                    Case { is_product: true, ..case("combined", promise(SameBits::RankCounts, SameBits::Never)) };
                judge.case(case, &mut |operands| {
                    Ok(Box::new(Combined::new(
                        Product::new(kernels, problem, Format::Csr, operands)?,
                        operations()?,
                        operations()?,
                    )))
                })?;
            }
        }
        Ok(first_y.flatten())
    }
}

impl Workload for Sparse {
    fn run(&self, site: &Site, judge: &mut dyn Judge) -> Result<Option<Output>> {
        let problem = Problem::load(site, &self.input, self.x.as_deref())?;
        let mut first_y = None;
        for &backend in &site.backends {
            let y = match backend {
                Backend::Cpu => self.run_on(&Cpu, backend, &problem, judge),
                Backend::Cuda => self.run_on(&Cuda::new(site.device())?, backend, &problem, judge),
                Backend::Vendor => self.run_on(&Vendor::new(site.device())?, backend, &problem, judge),
            };
            first_y.get_or_insert(y?);
        }
        Ok(first_y.flatten().map(|values| Output { shape: vec![problem.row_blocks.total()], values }))
    }
}

/// The workloads of `rankproof run` at one size: a regular matrix, a skewed one, and long vectors.
pub fn suite(size: Size) -> Workloads {
    let (side, order, length) = match size {
        Size::Small => (12, 3001, None),
        Size::Quick => (40, 65_537, None),
        Size::Standard => (128, 1 << 21, Some(1 << 26)),
    };
    let regular = Sparse::everything(Input::Generated(Generator::Stencil27(side)));
    let skewed = Sparse::products(Input::Generated(Generator::Powerlaw(order)), &[Format::Csr, Format::Coo]);
    let vectors = length.map(|length| Sparse::everything(Input::Vectors(length)));
    [regular, skewed].into_iter().chain(vectors).map(|sparse| Box::new(sparse) as _).collect()
}
