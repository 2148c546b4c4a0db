//! Which of a GPU's health readings operators drain on.

use rankproof_report::hardware::{ClockReason, Counters, Health, Signal};
use strum::VariantArray;

/// The Xid errors that mean bad hardware: 48 and 95 an uncorrectable ECC error, 64 a failed remap, 74 NVLink,
/// 79 a GPU off the bus, 119 and 120 its firmware, 140 an unrecovered ECC error. Programs can cause most others.
const HARDWARE_XIDS: [u64; 8] = [48, 64, 74, 79, 95, 119, 120, 140];
/// NVML may report a slowdown while the clocks merely change, so one reading is not enough.
const FEWEST_READINGS_IN_A_ROW: u64 = 2;

/// What the readings of one GPU mean. The signals that are in no list were checked and are absent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Assessment {
    /// The signals that make it unhealthy, each with what was read.
    pub drain: Vec<(Signal, String)>,
    /// What an operator may want to know, and is no failure.
    pub notes: Vec<String>,
    /// The signals that this GPU, driver or virtual machine does not report.
    pub not_checked: Vec<Signal>,
}

enum Seen {
    Nothing,
    Note(String),
    Drain(String),
}

fn drain_if(is_bad: bool, what: impl Into<String>) -> Seen {
    if is_bad { Seen::Drain(what.into()) } else { Seen::Nothing }
}

fn note_if(is_notable: bool, what: String) -> Seen {
    if is_notable { Seen::Note(what) } else { Seen::Nothing }
}

/// Applies the rule of each signal.
pub fn assess(health: &Health) -> Assessment {
    let mut assessment = Assessment::default();
    for &signal in Signal::VARIANTS {
        match seen(health, signal) {
            None => assessment.not_checked.push(signal),
            Some(Seen::Nothing) => {}
            Some(Seen::Note(what)) => assessment.notes.push(what),
            Some(Seen::Drain(what)) => assessment.drain.push((signal, what)),
        }
    }
    assessment
}

fn seen(health: &Health, signal: Signal) -> Option<Seen> {
    let Health { limits, before, under_load, after, xids } = health;
    // A GPU that has failed may no longer answer, so what was read before counts too.
    let most = |count: fn(&Counters) -> Option<u64>| count(before).max(count(after));
    let ever = |flag: fn(&Counters) -> Option<bool>| flag(before).max(flag(after));
    let rise = |count: fn(&Counters) -> Option<u64>| Some(count(after)?.saturating_sub(count(before)?));
    let slowdown = |reason, what: &str| {
        let readings = under_load.clock_reasons.as_ref()?.get(&reason).copied().unwrap_or(0);
        let heat = under_load.celsius.map(|celsius| format!(", at up to {celsius} °C")).unwrap_or_default();
        Some(match readings {
            FEWEST_READINGS_IN_A_ROW.. => Seen::Drain(format!("{what} under load{heat}")),
            _ => note_if(readings > 0, format!("{what} in single readings")),
        })
    };
    Some(match signal {
        Signal::UncorrectableEcc => {
            let errors = most(|counters| counters.uncorrectable_ecc_errors)?;
            drain_if(errors > 0, format!("uncorrectable ECC errors since the driver was loaded: {errors}"))
        }
        Signal::CorrectedEcc => {
            let errors = most(|counters| counters.corrected_ecc_errors)?;
            note_if(errors > 0, format!("corrected ECC errors since the driver was loaded: {errors}"))
        }
        Signal::RowRemapFailed => drain_if(ever(|counters| counters.row_remap_failed)?, "a row remap has failed"),
        Signal::RowRemapPending => {
            drain_if(ever(|counters| counters.row_remap_pending)?, "bad memory waits for a reset to be remapped")
        }
        Signal::SramThreshold => {
            drain_if(ever(|counters| counters.sram_threshold_exceeded)?, "SRAM errors have passed their threshold")
        }
        Signal::RecoveryAction => {
            let action = most(|counters| counters.recovery_action)?;
            drain_if(action != 0, format!("the driver asks for {}", recovery(action)))
        }
        Signal::Xid => {
            let xids = xids.as_ref()?;
            match xids.iter().find(|xid| HARDWARE_XIDS.contains(xid)) {
                Some(xid) => Seen::Drain(format!("Xid {xid}")),
                None => xids.first().map_or(Seen::Nothing, |xid| Seen::Note(format!("Xid {xid}"))),
            }
        }
        Signal::ThermalSlowdown => slowdown(ClockReason::ThermalSlowdown, "thermal slowdown")?,
        Signal::PowerBrake => slowdown(ClockReason::PowerBrake, "power brake")?,
        Signal::HardwareSlowdown => slowdown(ClockReason::HardwareSlowdown, "hardware slowdown")?,
        // An idle link may be narrower and slower, to save power.
        Signal::PcieLanes => {
            let (lanes, allowed) = (under_load.pcie_lanes?, limits.pcie_lanes?);
            drain_if(lanes < allowed, format!("{lanes} of {allowed} PCIe lanes"))
        }
        Signal::PcieGeneration => {
            let (generation, allowed) = (under_load.pcie_generation?, limits.pcie_generation?);
            drain_if(generation < allowed, format!("PCIe generation {generation} of {allowed} under load"))
        }
        Signal::PcieReplays => {
            let replays = rise(|counters| counters.pcie_replays)?;
            note_if(replays > 0, format!("PCIe replays during the run: {replays}"))
        }
        Signal::NvlinkDown => {
            let (up, down) = (after.nvlinks_up?, after.nvlinks_down?);
            let (is_partial, what) =
                (up > 0 && down > 0, format!("{down} of {} NVLinks down", up.saturating_add(down)));
            match before.nvlinks_up > Some(up) {
                false if limits.nvlinks_need_bridges => note_if(is_partial, format!("{what}, or without a bridge")),
                has_lost_links => drain_if(is_partial || has_lost_links, what),
            }
        }
        Signal::NvlinkErrors => {
            let errors = rise(|counters| counters.nvlink_errors)?;
            drain_if(errors > 0, format!("NVLink errors during the run: {errors}"))
        }
    })
}

fn recovery(action: u64) -> String {
    match action {
        1 | 4 => "a reset of the GPU".into(),
        2 | 7 => "a reboot".into(),
        3 => "its peer-to-peer traffic to be drained".into(),
        _ => format!("recovery action {action}"),
    }
}
