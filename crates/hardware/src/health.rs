//! Reads a GPU's counters and sensors.

mod nvml;

use std::collections::BTreeMap;

use rankproof_report::hardware::{ClockReason, Counters, Health, Limits, Reading, UnderLoad};

use crate::Planted;
pub use nvml::Nvml;

/// What a GPU tells of itself. No reading fails: what cannot be had is `None`.
pub trait Sensors: Sync {
    /// What it is built and set to allow.
    fn limits(&self) -> Limits;

    /// Its counts of errors.
    fn counters(&self) -> Counters;

    /// Its sensors now.
    fn reading(&self) -> Reading;

    /// The Xid errors since the sensors were opened, or since the last call.
    fn take_xids(&self) -> Option<Vec<u64>>;

    /// The processes that compute on it, this one included.
    fn processes(&self) -> Option<usize>;

    /// Whether this process has only a MIG instance or a virtual GPU.
    fn is_partition(&self) -> bool;

    /// Whether what crosses the link to the host is encrypted, for confidential computing.
    fn encrypts_transfers(&self) -> bool;
}

/// The health of one GPU while a run lasts.
pub struct Watch {
    health: Health,
    /// For each reason of the last reading, the readings in a row that have had it.
    streaks: BTreeMap<ClockReason, u64>,
}

impl Watch {
    /// Reads the counters before the first test.
    pub fn start(sensors: &impl Sensors) -> Self {
        let health = Health { limits: sensors.limits(), before: sensors.counters(), ..Health::default() };
        Self { health, streaks: BTreeMap::new() }
    }

    /// Whether there has been a reading under load.
    pub fn has_seen_load(&self) -> bool {
        self.health.under_load.readings > 0
    }

    /// Takes in a reading that was made under steady load.
    pub fn add(&mut self, reading: &Reading) {
        let UnderLoad { readings, celsius, pcie_lanes, pcie_generation, clock_reasons } = &mut self.health.under_load;
        *readings += 1;
        *celsius = reading.celsius.max(*celsius);
        *pcie_lanes = reading.pcie_lanes.max(*pcie_lanes);
        *pcie_generation = reading.pcie_generation.max(*pcie_generation);
        let Some(reasons) = &reading.clock_reasons else { return };
        self.streaks = reasons.iter().map(|reason| (*reason, self.streaks.get(reason).unwrap_or(&0) + 1)).collect();
        let longest = clock_reasons.get_or_insert_default();
        for (&reason, &streak) in &self.streaks {
            longest.entry(reason).and_modify(|longest| *longest = streak.max(*longest)).or_insert(streak);
        }
    }

    /// Reads the counters again, and returns all that has been seen so far. A planted flip shows as an
    /// uncorrectable ECC error.
    pub fn read(&mut self, sensors: &impl Sensors, planted: Option<Planted>) -> Health {
        self.health.after = sensors.counters();
        if planted == Some(Planted::Bitflip) {
            *self.health.after.uncorrectable_ecc_errors.get_or_insert(0) += 1;
        }
        if let Some(new) = sensors.take_xids() {
            self.health.xids.get_or_insert_default().extend(new);
        }
        self.health.clone()
    }
}
