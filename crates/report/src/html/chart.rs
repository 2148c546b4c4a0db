//! Line charts with a line for each GPU: of the stress test, and of runs on different days.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use serde::Serialize;
use strum::VariantArray;

use crate::Report;
use crate::figures::{Figure, Figures, TestedGpu};
use crate::hardware::{Observed, Sample};
use crate::text::{duration, three_digits};

/// As many as a host has, and as colours can be told apart.
const MOST_GPUS: usize = 8;
/// The size of a chart's plot, in the template's units.
const WIDTH: f64 = 400.0;
const HEIGHT: f64 = 100.0;

type Gpus<'a> = BTreeMap<&'a str, TestedGpu<'a>>;

#[derive(Serialize)]
pub(super) struct Charts {
    /// What each line's GPU is called.
    gpus: Vec<String>,
    more_gpus: usize,
    /// The times at the left and right.
    ends: [String; 2],
    charts: Vec<Chart>,
}

#[derive(Serialize)]
struct Chart {
    title: &'static str,
    bottom: String,
    top: String,
    /// The points of each GPU's line.
    lines: Vec<String>,
}

/// The GPUs that are drawn, each with its samples and their times.
struct Drawn<'a, T> {
    gpus: Vec<(&'a TestedGpu<'a>, Vec<(f64, &'a T)>)>,
    more_gpus: usize,
    times: [f64; 2],
}

impl<'a, T> Drawn<'a, T> {
    /// Suspects come first, so that a fleet's chart shows them. There is none without samples.
    fn new(mut gpus: Vec<(&'a TestedGpu<'a>, Vec<(f64, &'a T)>)>) -> Option<Self> {
        gpus.sort_by_key(|(gpu, _)| !gpu.is_suspect);
        let more_gpus = gpus.drain(gpus.len().min(MOST_GPUS)..).count();
        let times = extremes(gpus.iter().flat_map(|(_, samples)| samples).map(|&(time, _)| time))?;
        Some(Self { gpus, more_gpus, times })
    }

    /// There is none if no GPU has this value. `floor` gives the bottom of the axis from the lowest value.
    fn chart(&self, title: &'static str, floor: fn(f64) -> f64, value: impl Fn(&T) -> Option<f64>) -> Option<Chart> {
        let [lowest, top] =
            extremes(self.gpus.iter().flat_map(|(_, samples)| samples).filter_map(|(_, sample)| value(sample)))?;
        let (bottom, top, [start, end]) = (floor(lowest), top.max(1.0), self.times);
        let point = |&(time, sample): &(f64, &T)| {
            let (across, up) =
                ((time - start) / (end - start).max(f64::MIN_POSITIVE), (value(sample)? - bottom) / (top - bottom));
            Some(format!("{:.1},{:.1}", WIDTH * across, HEIGHT * (1.0 - up)))
        };
        let lines = self.gpus.iter().map(|(_, samples)| Vec::from_iter(samples.iter().filter_map(point)).join(" "));
        Some(Chart { title, bottom: three_digits(bottom), top: three_digits(top), lines: lines.collect() })
    }

    fn with(&self, charts: impl IntoIterator<Item = Option<Chart>>, show_time: fn(f64) -> String) -> Charts {
        Charts {
            gpus: self.gpus.iter().map(|(gpu, _)| gpu.title()).collect(),
            more_gpus: self.more_gpus,
            ends: self.times.map(show_time),
            charts: charts.into_iter().flatten().collect(),
        }
    }
}

fn extremes(values: impl Iterator<Item = f64>) -> Option<[f64; 2]> {
    values.map(|value| [value; 2]).reduce(|[low, high], [value, _]| [low.min(value), high.max(value)])
}

pub(super) fn of_stress(report: &Report, gpus: &Gpus) -> Option<Charts> {
    let series = report.cases.iter().flat_map(|case| &case.gpus).filter_map(|test| match &test.observed {
        Observed::Stress(stress) if !stress.samples.is_empty() => {
            Some((gpus.get(&*test.uuid)?, stress.samples.iter().map(|sample| (sample.seconds, sample)).collect()))
        }
        _ => None,
    });
    let drawn = Drawn::new(series.collect())?;
    let chart = |title, value: fn(&Sample) -> Option<f64>| drawn.chart(title, |_| 0.0, value);
    let charts = [
        chart("power, W", |sample| sample.reading.watts),
        chart("temperature, °C", |sample| sample.reading.celsius.map(f64::from)),
        chart("clock, MHz", |sample| sample.reading.multiprocessor_mhz.map(f64::from)),
        chart("rate, 10¹² operations/s", |sample| Some(sample.operations_per_second / 1e12)),
    ];
    Some(drawn.with(charts, duration))
}

/// After the suspects, it draws the GPUs that have lost the largest share of a rate.
pub(super) fn of_history(report: &Report, gpus: &Gpus) -> Option<Charts> {
    let with_runs = |(uuid, runs): (&String, _)| Some((gpus.get(uuid.as_str())?, runs));
    let mut series: Vec<(_, &BTreeMap<u64, Figures>)> = report.history.iter().filter_map(with_runs).collect();
    let kept_share = |runs: &BTreeMap<u64, Figures>| {
        let (first, last) = (runs.values().next()?, runs.values().next_back()?);
        let rates = first.range(..=Figure::DownloadBytesPerSecond);
        rates.filter_map(|(figure, before)| Some(last.get(figure)? / before)).reduce(f64::min)
    };
    series.sort_by_cached_key(|(_, runs)| kept_share(runs).unwrap_or(1.0).to_bits());
    let timed =
        series.into_iter().map(|(gpu, runs)| (gpu, runs.iter().map(|(&time, run)| (time as f64, run)).collect()));
    let drawn = Drawn::new(timed.collect())?;
    let charts = Figure::VARIANTS.iter().map(|figure| {
        let (title, unit) = figure.axis()?;
        drawn.chart(title, |lowest| 0.9 * lowest, |run: &Figures| Some(run.get(figure)? / unit))
    });
    Some(drawn.with(charts, date))
}

fn date(seconds_since_1970: f64) -> String {
    const LAST_OF_9999: f64 = 253_402_300_799.0;
    let time = UNIX_EPOCH + Duration::from_secs_f64(seconds_since_1970.min(LAST_OF_9999));
    humantime::format_rfc3339_seconds(time).to_string()[.."2000-01-01".len()].into()
}
