//! The stress test's samples as line charts, with a line for each GPU.

use serde::Serialize;

use crate::Report;
use crate::hardware::{Observed, Sample};

/// As many as a host has, and as colours can be told apart.
const MOST_GPUS: usize = 8;
/// The size of a chart's plot, in the template's units.
const WIDTH: f64 = 400.0;
const HEIGHT: f64 = 100.0;

#[derive(Serialize)]
pub(super) struct Charts {
    /// What each line's GPU is called.
    gpus: Vec<String>,
    more_gpus: usize,
    seconds: String,
    charts: Vec<Chart>,
}

#[derive(Serialize)]
struct Chart {
    title: &'static str,
    /// The value at the top. The bottom is zero.
    top: String,
    /// The points of each GPU's line.
    lines: Vec<String>,
}

/// None without samples. Suspects come first, so that a fleet's chart shows them.
pub(super) fn of_stress(report: &Report) -> Option<Charts> {
    let tests = report.cases.iter().flat_map(|case| &case.gpus);
    let mut series: Vec<_> = tests
        .filter_map(|test| match &test.observed {
            Observed::Stress(stress) if !stress.samples.is_empty() => Some((test, &stress.samples[..])),
            _ => None,
        })
        .collect();
    series.sort_by_cached_key(|(test, _)| !report.suspects.iter().any(|suspect| suspect.ranks == [test.rank]));
    let more_gpus = series.drain(series.len().min(MOST_GPUS)..).count();
    let samples: Vec<&[Sample]> = series.iter().map(|&(_, samples)| samples).collect();
    let seconds = samples.iter().copied().flatten().map(|sample| sample.seconds).reduce(f64::max)?;

    let chart = |title, value| chart(title, value, &samples, seconds);
    let charts = [
        chart("power, W", |sample| sample.reading.watts),
        chart("temperature, °C", |sample| sample.reading.celsius.map(f64::from)),
        chart("clock, MHz", |sample| sample.reading.multiprocessor_mhz.map(f64::from)),
        chart("rate, 10¹² operations/s", |sample| Some(sample.operations_per_second / 1e12)),
    ];
    let name = |rank: usize, uuid: &str| {
        let gpu = report.ranks.get(rank).and_then(|rank| Some((rank, rank.gpus.iter().find(|gpu| gpu.uuid == uuid)?)));
        gpu.map_or_else(|| uuid.into(), |(rank, gpu)| format!("{} on {}", gpu.title(), rank.host))
    };
    Some(Charts {
        gpus: series.iter().map(|(test, _)| name(test.rank, &test.uuid)).collect(),
        more_gpus,
        seconds: crate::text::duration(seconds),
        charts: charts.into_iter().flatten().collect(),
    })
}

/// None if no GPU has this sensor.
fn chart(title: &'static str, value: fn(&Sample) -> Option<f64>, gpus: &[&[Sample]], seconds: f64) -> Option<Chart> {
    let top = gpus.iter().copied().flatten().filter_map(value).reduce(f64::max)?.ceil().max(1.0);
    let point = |sample: &Sample| {
        Some(format!("{:.1},{:.1}", WIDTH * sample.seconds / seconds, HEIGHT * (1.0 - value(sample)? / top)))
    };
    let line = |samples: &&[Sample]| samples.iter().filter_map(point).collect::<Vec<_>>().join(" ");
    Some(Chart { title, top: top.to_string(), lines: gpus.iter().map(line).collect() })
}
