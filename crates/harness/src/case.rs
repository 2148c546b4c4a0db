use std::ops::Add;
use std::time::Duration;

use anyhow::Result;
use rankproof_numerics::Seeded;

use crate::{Backend, Evidence, Fault, Limit, SameBits};

/// What a workload says of one computation before it runs.
#[derive(Clone, Debug)]
pub struct Case {
    /// The workload and the operation, such as `sparse/spmv/csr`.
    pub id: String,
    /// Who computes it.
    pub backend: Backend,
    /// The input and its size. It must not depend on the rank count.
    pub input: String,
    /// Across what the result keeps its bits.
    pub same_bits: SameBits,
    /// The ceiling that its rate is held against.
    pub limit: Limit,
    /// Whether that ceiling means anything for it.
    pub has_ceiling: bool,
    /// Whether it is a product, and so runs on [`Operands::Integers`] first.
    pub is_product: bool,
    /// The id of the `vendor` case that does the same job, if that is not `id`.
    pub vendor_id: Option<String>,
    /// How many repeats to time, if there is time and the user names no number.
    pub repeats: usize,
}

impl Case {
    /// A case that is bound by memory, is no product, and keeps its bits from repeat to repeat.
    pub fn new(id: impl Into<String>, backend: Backend, input: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            backend,
            input: input.into(),
            same_bits: SameBits::Repeats,
            limit: Limit::Copy,
            has_ceiling: true,
            is_product: false,
            vendor_id: None,
            repeats: 21,
        }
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

/// The error with which a set-up says, on all ranks alike, that the case cannot be computed this way.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unsupported(pub String);
