use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Limits, Mismatch, Reading};

/// One GPU's measured rates beside its nominal ones, and what else decides its speed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Speed {
    /// One for each path that was measured.
    pub rates: Vec<Rate>,
    /// The processes that were using the GPU, this one included, if NVML tells.
    pub processes: Option<usize>,
    /// Whether this is a MIG instance or a virtual GPU, which has an unknown share of the hardware.
    pub is_partition: bool,
    /// What the GPU is set to allow.
    pub limits: Limits,
    /// Its sensors during the measurement.
    pub reading: Reading,
    /// The timed results that were wrong.
    pub mismatches: Vec<Mismatch>,
}

/// The rate of one path: operations per second for tensor cores, and otherwise bytes per second.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rate {
    /// What was measured.
    pub path: Path,
    /// The hardware's peak, if it is known.
    pub nominal: Option<f64>,
    /// The best of several attempts.
    pub measured: f64,
    /// The same again, if `measured` was low.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retest: Option<f64>,
}

impl Rate {
    /// The higher of the first rate and the retest.
    pub fn best(&self) -> f64 {
        self.measured.max(self.retest.unwrap_or(0.0))
    }

    /// That over the nominal rate.
    pub fn share_of_nominal(&self) -> Option<f64> {
        Some(self.best() / self.nominal?)
    }
}

/// A part of a GPU that has a nominal rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
pub enum Path {
    /// A copy within device memory, which counts bytes read and bytes written.
    #[strum(to_string = "memory bus")]
    Memory,
    /// A product in f16.
    #[strum(to_string = "tensor cores")]
    Tensor,
    /// A copy from the host.
    #[strum(to_string = "link from the host")]
    Upload,
    /// A copy to the host.
    #[strum(to_string = "link to the host")]
    Download,
}
