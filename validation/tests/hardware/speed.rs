use rankproof_hardware::speed::{Model, add_retest};
use rankproof_report::hardware::{ClockReason, Path, Rate, Speed};
use rankproof_verdict::nominal::{Judgement, judge};

use crate::simulated::SimulatedSensors;

const PATHS: [Path; 4] = [Path::Memory, Path::Tensor, Path::Upload, Path::Download];

fn h200() -> Model {
    Model {
        name: "NVIDIA H200".into(),
        multiprocessors: 132,
        multiprocessor_khz: 1_980_000,
        memory_bits_and_khz: Some((6016, 3_201_000)),
        pcie: Some((16, 5)),
    }
}

/// An H200 at this share of the rates that a real one had.
fn measured(share: f64) -> Speed {
    let rate = |(path, rate)| Rate { path, nominal: h200().nominal_rate(path), measured: share * rate, retest: None };
    let SimulatedSensors { limits, reading, .. } = SimulatedSensors::healthy();
    let rates = PATHS.into_iter().zip([4.22e12, 853e12, 54.2e9, 55.0e9]).map(rate).collect();
    Speed { rates, processes: Some(1), limits, reading, ..Speed::default() }
}

pub fn retested(share: f64, change: fn(&mut Speed)) -> Speed {
    let [mut first, again] = [measured(share), measured(share)].map(|mut speed| {
        change(&mut speed);
        speed
    });
    add_retest(&mut first, again);
    first
}

fn slow_paths(speed: &Speed) -> Vec<Path> {
    speed.rates.iter().filter(|rate| matches!(judge(speed, rate), Judgement::Slow(_))).map(|rate| rate.path).collect()
}

#[test]
fn nominal_rates_are_those_of_the_data_sheets() {
    let a100 = Model {
        name: "NVIDIA A100-SXM4-80GB".into(),
        multiprocessors: 108,
        multiprocessor_khz: 1_410_000,
        memory_bits_and_khz: Some((5120, 1_593_000)),
        pcie: Some((16, 4)),
    };
    let in_billions = PATHS.map(|path| (a100.nominal_rate(path).unwrap() / 1e9).round());
    assert_eq!(in_billions, [2039.0, 311_869.0, 32.0, 32.0]);
}

#[test]
fn a_model_with_cut_tensor_cores_has_no_nominal_tensor_rate() {
    for name in ["NVIDIA H20", "NVIDIA GeForce RTX 4090", "NVIDIA A10", "NVIDIA RTX A1000", "NVIDIA RTX A3000"] {
        assert_eq!(Model { name: name.into(), ..h200() }.nominal_rate(Path::Tensor), None, "{name}");
    }
}

#[test]
fn half_speed_is_slow_only_after_a_retest() {
    let (healthy, mut half) = (measured(1.0), measured(0.5));
    assert!(healthy.rates.iter().all(|rate| judge(&healthy, rate) == Judgement::Fast));
    assert_eq!(judge(&half, &half.rates[0]), Judgement::NeedsRetest);
    assert_eq!(slow_paths(&retested(0.5, |_| {})), [Path::Memory]);
    assert_eq!(slow_paths(&retested(0.1, |_| {})), PATHS);
    add_retest(&mut half, healthy);
    assert_eq!(slow_paths(&half), []);
}

#[test]
fn what_an_operator_or_a_neighbour_takes_away_is_not_the_gpus_fault() {
    let excuses: [fn(&mut Speed); 5] = [
        |speed| speed.limits.watts = Some(200.0),
        |speed| {
            (speed.reading.clock_reasons, speed.reading.multiprocessor_mhz) =
                (Some(vec![ClockReason::Setting]), Some(700))
        },
        |speed| speed.is_partition = true,
        |speed| speed.processes = Some(2),
        |speed| speed.processes = None,
    ];
    for excuse in excuses {
        assert_eq!(slow_paths(&retested(0.3, excuse)), []);
    }
}

#[test]
fn a_low_clock_that_nobody_set_is_no_excuse() {
    let stuck = retested(0.3, |speed| speed.reading.multiprocessor_mhz = Some(345));
    assert_eq!(slow_paths(&stuck), [Path::Memory, Path::Tensor]);
}

#[test]
fn a_process_that_comes_for_the_retest_is_noticed() {
    let mut speed = measured(0.3);
    add_retest(&mut speed, Speed { processes: Some(2), ..measured(0.3) });
    assert_eq!(judge(&speed, &speed.rates[0]), Judgement::NotJudged("another process uses it"));
}
