//! What the tests of one GPU's hardware observe. Nothing here is a verdict.

mod health;
mod part;
mod speed;

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use health::{ClockReason, Counters, Health, Limits, Reading, Signal, UnderLoad};
pub use part::{Part, Precision, Unit};
pub use speed::{Path, Rate, Speed};

/// What one test saw on one GPU.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GpuTest {
    /// The rank that ran it.
    pub rank: usize,
    /// The GPU.
    pub uuid: String,
    /// The test, and what it saw.
    #[serde(flatten)]
    pub observed: Observed,
}

/// The observations of each test.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Observed {
    /// Patterns in all free memory.
    Memory(MemoryTest),
    /// Every instruction on every multiprocessor.
    Units(UnitTest),
    /// cuBLAS's products in each type.
    Products(ProductTest),
    /// Full load.
    Stress(StressTest),
    /// NVML's counters.
    Health(Box<Health>),
    /// Measured and nominal rates.
    Speed(Box<Speed>),
}

impl Observed {
    /// The wrong results.
    pub fn mismatches(&self) -> &[Mismatch] {
        match self {
            Self::Memory(MemoryTest { mismatches, .. })
            | Self::Units(UnitTest { mismatches, .. })
            | Self::Products(ProductTest { mismatches, .. })
            | Self::Stress(StressTest { mismatches, .. }) => mismatches,
            Self::Speed(speed) => &speed.mismatches,
            Self::Health(_) => &[],
        }
    }
}

/// A wrong result, with the part that made it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Mismatch {
    /// Where it came from.
    pub part: Part,
    /// What was done, what was expected and what was found.
    pub detail: String,
}

/// How much of one GPU was tested.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Coverage {
    /// The GPU.
    pub uuid: String,
    /// The share of all its memory that was swept.
    pub memory_share: f64,
    /// The multiprocessors on which each of `units` is known to have run.
    pub multiprocessors: usize,
    /// The units that were tested.
    pub units: Vec<Unit>,
}

/// What the test of memory saw.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MemoryTest {
    /// The bytes that this rank tested.
    pub tested_bytes: u64,
    /// All the GPU's memory, in use or not.
    pub total_bytes: u64,
    /// The bytes that the sweeps read and wrote per second, without the pauses between them.
    pub bytes_per_second: f64,
    /// The wrong words. The test stops after the first sweep that finds any.
    pub mismatches: Vec<Mismatch>,
}

/// What the test of the units saw.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct UnitTest {
    /// The units that were tested.
    pub units: Vec<Unit>,
    /// The multiprocessors on which each of them is known to have run.
    pub tested_multiprocessors: usize,
    /// The multiprocessors that the GPU has.
    pub total_multiprocessors: usize,
    /// The wrong results.
    pub mismatches: Vec<Mismatch>,
}

/// What the test of cuBLAS's products saw.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ProductTest {
    /// The types that were checked.
    pub precisions: Vec<Precision>,
    /// The wrong results.
    pub mismatches: Vec<Mismatch>,
}

/// What the stress test saw.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StressTest {
    /// How long it ran, over all rounds of a burn.
    pub seconds: f64,
    /// The products that were computed and checked.
    pub rounds: u64,
    /// The mean power under steady load, that is outside the steps between idle and full load. A burst is
    /// too short for the sensor, and has none.
    pub mean_watts: Option<f64>,
    /// The power limit that the GPU enforced.
    pub limit_watts: Option<f64>,
    /// Evenly spaced samples. A long run keeps a few hundred.
    pub samples: Vec<Sample>,
    /// The wrong results. The test stops at the first.
    pub mismatches: Vec<Mismatch>,
}

/// One moment of the stress test.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sample {
    /// The time that the test had run.
    pub seconds: f64,
    /// Whether the load was steady, or else stepping between idle and full.
    pub steady: bool,
    /// The multiplications and additions per second since the sample before, in all types.
    pub operations_per_second: f64,
    /// What the GPU's sensors said.
    #[serde(flatten)]
    pub reading: Reading,
}

impl fmt::Display for Sample {
    /// As in "695 W, 61 °C, 1755 MHz, 320 TOp/s". Missing sensors are left out.
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Reading { watts, celsius, multiprocessor_mhz, .. } = self.reading;
        for (value, unit) in [(watts, "W"), (celsius.map(f64::from), "°C"), (multiprocessor_mhz.map(f64::from), "MHz")]
        {
            value.iter().try_for_each(|value| write!(formatter, "{value:.0} {unit}, "))?;
        }
        write!(formatter, "{:.0} TOp/s", self.operations_per_second / 1e12)
    }
}
