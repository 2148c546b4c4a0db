//! What NVML says of a GPU. A value that the GPU, its driver or a virtual machine cannot give is `None`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One GPU's health before, during and after a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Health {
    /// What the GPU and its slot allow.
    pub limits: Limits,
    /// The counters before the first test.
    pub before: Counters,
    /// The readings under the stress test's steady load.
    pub under_load: UnderLoad,
    /// The counters after the last test.
    pub after: Counters,
    /// The Xid errors that the driver reported in between.
    pub xids: Option<Vec<u64>>,
}

/// What a GPU is built and set to allow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Limits {
    /// The power limit that is enforced.
    pub watts: Option<f64>,
    /// The power limit that the GPU has unless an operator sets another.
    pub default_watts: Option<f64>,
    /// The highest clock of the multiprocessors.
    pub multiprocessor_mhz: Option<u32>,
    /// The highest clock of the memory.
    pub memory_mhz: Option<u32>,
    /// The PCIe lanes that both GPU and slot have. A GPU that reaches its CPU over NVLink has none.
    pub pcie_lanes: Option<u32>,
    /// The PCIe generation that both have.
    pub pcie_generation: Option<u32>,
    /// Whether it is a card, whose NVLinks are up only where a bridge was fitted.
    pub nvlinks_need_bridges: bool,
}

/// The errors that a GPU has counted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Counters {
    /// Since the driver was loaded.
    pub uncorrectable_ecc_errors: Option<u64>,
    /// Since the driver was loaded.
    pub corrected_ecc_errors: Option<u64>,
    /// Whether a bad row of memory could ever not be replaced.
    pub row_remap_failed: Option<bool>,
    /// Whether a bad row, or before Ampere a bad page, waits for a reset to be replaced.
    pub row_remap_pending: Option<bool>,
    /// Whether the uncorrectable errors in SRAM have passed NVIDIA's threshold for a return.
    pub sram_threshold_exceeded: Option<bool>,
    /// The `nvmlDeviceGpuRecoveryAction_t` that the driver asks for; 0 is none.
    pub recovery_action: Option<u64>,
    /// The packets that were sent again over PCIe.
    pub pcie_replays: Option<u64>,
    /// The NVLinks that are up.
    pub nvlinks_up: Option<u32>,
    /// The NVLinks that are down.
    pub nvlinks_down: Option<u32>,
    /// Replays, recoveries and CRC errors, summed over the NVLinks.
    pub nvlink_errors: Option<u64>,
}

/// A GPU's sensors at one moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reading {
    /// The power that it draws.
    pub watts: Option<f64>,
    /// Its temperature.
    pub celsius: Option<u32>,
    /// The clock of the multiprocessors.
    pub multiprocessor_mhz: Option<u32>,
    /// The clock of the memory.
    pub memory_mhz: Option<u32>,
    /// Why the clocks are not higher.
    pub clock_reasons: Option<Vec<ClockReason>>,
    /// The PCIe lanes in use.
    pub pcie_lanes: Option<u32>,
    /// The PCIe generation in use.
    pub pcie_generation: Option<u32>,
}

/// Why a GPU's clocks are not higher.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ClockReason {
    /// An operator has set them.
    Setting,
    /// The GPU draws its power limit, which is normal under load.
    PowerCap,
    /// The hardware has cut them by half or more.
    HardwareSlowdown,
    /// The GPU or its memory is too hot.
    ThermalSlowdown,
    /// The power supply has asked for less.
    PowerBrake,
}

/// A summary of every reading under steady load.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct UnderLoad {
    /// How many there were.
    pub readings: u64,
    /// The highest temperature.
    pub celsius: Option<u32>,
    /// The most PCIe lanes.
    pub pcie_lanes: Option<u32>,
    /// The highest PCIe generation.
    pub pcie_generation: Option<u32>,
    /// For each reason that was seen, the most readings in a row that had it.
    pub clock_reasons: Option<BTreeMap<ClockReason, u64>>,
}

/// A sign of bad health.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, strum::VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Signal {
    /// ECC errors that could not be corrected.
    UncorrectableEcc,
    /// ECC errors that were corrected.
    CorrectedEcc,
    /// A bad row of memory could not be replaced.
    RowRemapFailed,
    /// A bad row or page of memory waits for a reset.
    RowRemapPending,
    /// Too many uncorrectable errors in SRAM.
    SramThreshold,
    /// The driver asks for a reset, a reboot or a drain.
    RecoveryAction,
    /// The driver reported an Xid error.
    Xid,
    /// Heat lowered the clocks under load.
    ThermalSlowdown,
    /// The power supply lowered the clocks under load.
    PowerBrake,
    /// The hardware cut the clocks under load, for one of these causes or another.
    HardwareSlowdown,
    /// Fewer PCIe lanes than GPU and slot allow.
    PcieLanes,
    /// A lower PCIe generation under load than GPU and slot allow.
    PcieGeneration,
    /// Packets were sent again over PCIe.
    PcieReplays,
    /// An NVLink is down while others are up.
    NvlinkDown,
    /// The NVLinks' error counts rose.
    NvlinkErrors,
}
