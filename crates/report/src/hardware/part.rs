use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Mismatch, Path, Signal};

/// The part of a GPU that is at fault.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Part {
    /// A unit that gave wrong results.
    Unit {
        /// Which kind.
        unit: Unit,
        /// Its `%smid`. There is none if many multiprocessors were wrong, or if the work moved between them.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        multiprocessor: Option<u32>,
        /// The lanes of a warp that were wrong.
        lanes: Vec<u32>,
    },
    /// Memory that did not keep what was written.
    Memory {
        /// Where one wrong 64-bit word lies, in bytes from the start of the tested memory.
        memory_offset: u64,
        /// The bits that were wrong in any word, in hexadecimal.
        bits: String,
    },
    /// A wrong product by cuBLAS, whose kernels do not tell where they ran.
    Product {
        /// The type of its operands.
        product: Precision,
    },
    /// A health signal that operators drain on.
    Signal {
        /// Which one.
        signal: Signal,
    },
    /// A path that was slow, or that changed the data on it.
    Path {
        /// Which one.
        path: Path,
    },
}

/// A kind of circuit that every multiprocessor has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Unit {
    /// Arithmetic in f64.
    F64,
    /// Arithmetic in f32.
    F32,
    /// Arithmetic in f16 and bf16.
    F16,
    /// Integer and bit operations.
    Int,
    /// Special functions and conversions.
    Sfu,
    /// Shared memory.
    Shared,
    /// Shuffles and votes within a warp.
    Shuffle,
    /// Atomic operations on shared and global memory.
    Atomic,
    /// Tensor cores in f64.
    MmaF64,
    /// Tensor cores in tf32.
    MmaTf32,
    /// Tensor cores in bf16.
    MmaBf16,
    /// Tensor cores in f16.
    MmaF16,
    /// Tensor cores in fp8.
    MmaFp8,
    /// Tensor cores in int8.
    MmaInt8,
}

/// The type of a matrix product's operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, strum::EnumIter)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Precision {
    /// 53 significant bits.
    F64,
    /// 11 significant bits, stored as f32.
    Tf32,
    /// 8 significant bits.
    Bf16,
    /// 11 significant bits.
    F16,
    /// E4M3, with 4 significant bits.
    Fp8,
    /// Signed bytes.
    Int8,
}

impl Unit {
    /// What the unit makes, as in "wrong bf16 products".
    fn results(self) -> &'static str {
        match self {
            Self::F64 => "f64 arithmetic",
            Self::F32 => "f32 arithmetic",
            Self::F16 => "16-bit arithmetic",
            Self::Int => "integer results",
            Self::Sfu => "special functions",
            Self::Shared => "values in shared memory",
            Self::Shuffle => "shuffles",
            Self::Atomic => "atomic operations",
            Self::MmaF64 => "f64 products",
            Self::MmaTf32 => "tf32 products",
            Self::MmaBf16 => "bf16 products",
            Self::MmaF16 => "f16 products",
            Self::MmaFp8 => "fp8 products",
            Self::MmaInt8 => "int8 products",
        }
    }
}

impl fmt::Display for Mismatch {
    /// What is wrong and where, as in "wrong bf16 products on multiprocessor 77".
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.part {
            Part::Unit { unit, multiprocessor: Some(number), .. } => {
                write!(formatter, "wrong {} on multiprocessor {number}", unit.results())
            }
            Part::Unit { unit, .. } => write!(formatter, "wrong {}", unit.results()),
            Part::Memory { memory_offset, bits } => {
                write!(formatter, "wrong bits {bits} in memory at offset {memory_offset}")
            }
            Part::Product { product } => write!(formatter, "a wrong {product} product from cuBLAS"),
            Part::Signal { signal } => write!(formatter, "{signal}"),
            Part::Path { path } => write!(formatter, "wrong data over the {path}"),
        }
    }
}
