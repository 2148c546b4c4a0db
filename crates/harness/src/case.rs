use std::ops::Add;
use std::time::Duration;

use anyhow::Result;
use rankproof_gpu::Library;
use rankproof_numerics::Seeded;
use rankproof_report::{CaseName, Speed, Stage};

use crate::{Backend, Evidence, Fault, Limit, SameBits};

/// What a workload says of one computation before it runs. Nothing is decided from the text of its id.
#[derive(Clone, Debug)]
pub struct Case {
    /// The workload and the operation, such as `sparse/spmv/csr`.
    pub id: String,
    /// Who computes it.
    pub backend: Backend,
    /// The input and its size. It must not depend on the rank count.
    pub input: String,
    /// The workload's own number for the operation, by which it sets the case up.
    pub operation: usize,
    /// Which runs must give identical bits.
    pub same_bits: SameBits,
    /// The hardware peak that its rate is compared with, if any.
    pub limit: Option<Limit>,
    /// What its time measures, if that is compared among like GPUs in the alone stage.
    pub speed: Option<Speed>,
    /// Whether it is a product, and so runs on [`Operands::Integers`] first.
    pub is_product: bool,
    /// Whether rounding analysis allows no bound that is tight enough to show `--inject drift`.
    pub hides_drift: bool,
    /// The id of the `vendor` case that does the same job, if that is not `id`.
    pub vendor_id: Option<String>,
    /// How long it runs.
    pub length: Length,
    /// It is left out of a job with fewer ranks.
    pub least_ranks: usize,
    /// The libraries that it loads on a GPU, besides the driver and NVRTC.
    pub needs: &'static [Library],
}

/// How long a case runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Length {
    /// This many timed repeats, if there is time and the user names no number.
    Repeats(usize),
    /// Until a round of a burn is over.
    RestOfRound,
}

impl Case {
    /// A case that is bound by memory, is no product, and keeps its bits from repeat to repeat.
    pub fn new(id: impl Into<String>, backend: Backend, input: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            backend,
            input: input.into(),
            operation: 0,
            same_bits: SameBits::Repeats,
            limit: Some(Limit::Copy),
            speed: None,
            is_product: false,
            hides_drift: false,
            vendor_id: None,
            length: Length::Repeats(21),
            least_ranks: 1,
            needs: &[],
        }
    }

    /// What it is called when it runs in `stage`.
    pub fn name(&self, stage: Stage) -> CaseName {
        CaseName { id: self.id.clone(), backend: self.backend, stage, input: self.input.clone() }
    }

    /// Every library that it loads. cuBLAS measures the ceiling of DGEMM.
    pub(crate) fn libraries(&self) -> impl Iterator<Item = Library> {
        let for_ceiling = (self.limit == Some(Limit::Dgemm)).then_some(Library::Cublas);
        let all = [Library::Driver, Library::Nvrtc].into_iter().chain(self.needs.iter().copied()).chain(for_ceiling);
        all.filter(|_| self.backend.uses_gpu())
    }
}

/// The numbers that a trial computes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operands {
    /// Generated integers, as wide as leaves every product exact in f64 and in nothing less.
    Integers,
    /// The user's values, or generated ones with full mantissas. These are timed.
    Reals,
}

impl Operands {
    /// Element `index` of `data`. Integers have `width` bits.
    #[inline]
    pub fn generate(self, data: Seeded, index: usize, width: u32) -> f64 {
        match self {
            Self::Integers => data.integer(index, width),
            Self::Reals => data.real(index),
        }
    }
}

/// One case, set up on this rank. Every method but `work` and `remarks` is called on all ranks together.
pub trait Trial {
    /// Restores the inputs, poisons the outputs with NaN, and waits for the device. Untimed.
    fn reset(&mut self) -> Result<()>;

    /// Computes the case through the library, and waits for the result. This is the timed span.
    ///
    /// It offers `fault` this rank's contribution before that is combined, and then its result.
    /// Benchmarks call it again and again without [`reset`](Self::reset).
    fn execute(&mut self, fault: &mut Fault) -> Result<()>;

    /// Shows `evidence` what the last execution left, in the order of the data's flow. Untimed.
    fn observe(&mut self, evidence: &mut Evidence) -> Result<()>;

    /// This rank's share of one execution.
    fn work(&self) -> Work;

    /// What else the report should say of the last execution.
    fn remarks(&self) -> Remarks {
        Remarks::default()
    }
}

/// The least that a computation has to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Work {
    /// Bytes read and written.
    pub bytes: u64,
    /// Floating-point operations.
    pub flops: u64,
}

impl Work {
    /// `count` elements, each with so many bytes and flops.
    pub fn per_element(count: usize, bytes: u64, flops: u64) -> Self {
        Self { bytes: count as u64 * bytes, flops: count as u64 * flops }
    }
}

impl Add for Work {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { bytes: self.bytes + other.bytes, flops: self.flops + other.flops }
    }
}

/// Details of one execution on one rank.
#[derive(Clone, Debug, Default)]
pub struct Remarks {
    /// The time of each named part.
    pub phases: Vec<(&'static str, Duration)>,
    /// Things to sum over the ranks, such as the items of each worker.
    pub counts: Vec<(String, u64)>,
    /// How it was computed, where there was a choice. Rank 0's is reported.
    pub note: Option<String>,
}

/// The error with which a set-up says that the case cannot be computed this way.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unsupported(pub String);
