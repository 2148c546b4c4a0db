use rankproof_hardware::health::Watch;
use rankproof_report::hardware::{ClockReason, Reading, Signal};
use rankproof_verdict::health::{Assessment, assess};

use crate::simulated::SimulatedSensors;

type Change = fn(&mut SimulatedSensors);

/// A run with three readings under load, on a healthy GPU that changes before it and during it.
fn run(before: Change, during: Change) -> Assessment {
    let mut sensors = SimulatedSensors::healthy();
    before(&mut sensors);
    let mut watch = Watch::start(&sensors);
    during(&mut sensors);
    (0..3).for_each(|_| watch.add(&sensors.reading));
    assess(&watch.read(&sensors, None))
}

fn drained(assessment: Assessment) -> Vec<String> {
    assessment.drain.into_iter().map(|(signal, what)| format!("{signal}: {what}")).collect()
}

#[test]
fn a_healthy_gpu_at_its_power_limit_has_nothing_to_say() {
    assert_eq!(run(|_| {}, |_| {}), Assessment::default());
}

#[test]
fn each_signal_that_operators_drain_on_is_named_alone() {
    let signals: [(Change, &str); 13] = [
        (
            |gpu| gpu.counters.uncorrectable_ecc_errors = Some(2),
            "uncorrectable-ecc: uncorrectable ECC errors since the driver was loaded: 2",
        ),
        (|gpu| gpu.counters.row_remap_failed = Some(true), "row-remap-failed: a row remap has failed"),
        (
            |gpu| gpu.counters.row_remap_pending = Some(true),
            "row-remap-pending: bad memory waits for a reset to be remapped",
        ),
        (
            |gpu| gpu.counters.sram_threshold_exceeded = Some(true),
            "sram-threshold: SRAM errors have passed their threshold",
        ),
        (|gpu| gpu.counters.recovery_action = Some(2), "recovery-action: the driver asks for a reboot"),
        (|gpu| gpu.xids = Some(vec![13, 95]).into(), "xid: Xid 95"),
        (
            |gpu| gpu.reading.clock_reasons = Some(vec![ClockReason::ThermalSlowdown]),
            "thermal-slowdown: thermal slowdown under load, at up to 61 °C",
        ),
        (
            |gpu| gpu.reading.clock_reasons = Some(vec![ClockReason::PowerBrake]),
            "power-brake: power brake under load, at up to 61 °C",
        ),
        (
            |gpu| gpu.reading.clock_reasons = Some(vec![ClockReason::HardwareSlowdown]),
            "hardware-slowdown: hardware slowdown under load, at up to 61 °C",
        ),
        (|gpu| gpu.reading.pcie_lanes = Some(4), "pcie-lanes: 4 of 16 PCIe lanes"),
        (|gpu| gpu.reading.pcie_generation = Some(3), "pcie-generation: PCIe generation 3 of 5 under load"),
        (
            |gpu| (gpu.counters.nvlinks_up, gpu.counters.nvlinks_down) = (Some(17), Some(1)),
            "nvlink-down: 1 of 18 NVLinks down",
        ),
        (|gpu| gpu.counters.nvlink_errors = Some(9), "nvlink-errors: NVLink errors during the run: 2"),
    ];
    for (change, expected) in signals {
        assert_eq!(drained(run(|_| {}, change)), [expected]);
    }
}

#[test]
fn an_error_from_before_the_run_counts_though_the_gpu_then_stops_answering() {
    let assessment =
        run(|gpu| gpu.counters.uncorrectable_ecc_errors = Some(1), |gpu| *gpu = SimulatedSensors::default());
    assert_eq!(assessment.drain[0].0, Signal::UncorrectableEcc);
}

#[test]
fn harmless_signals_are_only_noted() {
    let Assessment { drain, notes, .. } = run(
        |gpu| gpu.counters.corrected_ecc_errors = Some(3),
        |gpu| (gpu.counters.pcie_replays, gpu.xids) = (Some(3), Some(vec![31]).into()),
    );
    assert_eq!(drain, []);
    assert_eq!(
        notes,
        ["corrected ECC errors since the driver was loaded: 3", "Xid 31", "PCIe replays during the run: 2"]
    );
}

#[test]
fn a_card_may_lack_bridges_but_not_lose_a_link() {
    let partly_bridged: Change = |gpu| {
        gpu.limits.nvlinks_need_bridges = true;
        (gpu.counters.nvlinks_up, gpu.counters.nvlinks_down) = (Some(4), Some(8));
    };
    assert_eq!(run(partly_bridged, |_| {}).drain, []);
    let lost = run(partly_bridged, |gpu| (gpu.counters.nvlinks_up, gpu.counters.nvlinks_down) = (Some(0), Some(12)));
    assert_eq!(drained(lost), ["nvlink-down: 12 of 12 NVLinks down"]);
    assert_eq!(run(|gpu| (gpu.counters.nvlinks_up, gpu.counters.nvlinks_down) = (Some(0), Some(18)), |_| {}).drain, []);
}

#[test]
fn single_readings_of_a_slowdown_or_of_a_sleeping_link_drain_nobody() {
    let sensors = SimulatedSensors::healthy();
    let clock_reasons = Some(vec![ClockReason::HardwareSlowdown]);
    let changing = Reading { clock_reasons, pcie_generation: Some(1), pcie_lanes: Some(8), ..sensors.reading.clone() };
    let mut watch = Watch::start(&sensors);
    [&changing, &sensors.reading, &changing].into_iter().for_each(|reading| watch.add(reading));
    let Assessment { drain, notes, .. } = assess(&watch.read(&sensors, None));
    assert_eq!((drain, notes), (vec![], vec!["hardware slowdown in single readings".to_string()]));
}

#[test]
fn without_nvml_nothing_is_checked_and_nothing_fails() {
    let Assessment { drain, notes, not_checked } = run(|gpu| *gpu = SimulatedSensors::default(), |_| {});
    assert_eq!((drain.len(), notes.len(), not_checked.len()), (0, 0, 15));
}
