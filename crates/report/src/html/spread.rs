//! Each GPU's figures against those of its model, as histograms.

use std::collections::BTreeMap;

use serde::Serialize;
use strum::VariantArray;

use crate::figures::{Figure, TestedGpu};
use crate::text::{counted, three_digits};

/// The size of a histogram, in the template's units.
const BINS: usize = 80;
const BIN_WIDTH: usize = 5;
const HEIGHT: f64 = 40.0;
/// An axis reaches at least this far around the median, so that GPUs that are alike look it.
const LEAST_REACH: f64 = 0.1;

#[derive(Serialize)]
pub(super) struct Model {
    title: String,
    histograms: Vec<Histogram>,
}

#[derive(Serialize)]
struct Histogram {
    title: String,
    ends: [String; 2],
    bars: Vec<Bar>,
}

#[derive(Serialize)]
struct Bar {
    x: usize,
    height: u32,
    /// Whether all its GPUs are suspects.
    is_suspect: bool,
    tip: String,
}

pub(super) fn of<'a>(gpus: impl Iterator<Item = &'a TestedGpu<'a>>) -> Vec<Model> {
    let mut by_model = BTreeMap::<&str, Vec<&TestedGpu>>::new();
    gpus.for_each(|tested| by_model.entry(&tested.gpu.name).or_default().push(tested));
    let model = |(name, gpus): (_, Vec<_>)| Model {
        title: format!("{} × {name}", gpus.len()),
        histograms: Figure::VARIANTS.iter().filter_map(|&figure| histogram(figure, &gpus)).collect(),
    };
    by_model.into_iter().map(model).filter(|model| !model.histograms.is_empty()).collect()
}

fn histogram(figure: Figure, gpus: &[&TestedGpu]) -> Option<Histogram> {
    let (title, unit) = figure.axis()?;
    let mut values: Vec<_> = gpus.iter().filter_map(|&gpu| Some((gpu.figures.get(&figure)? / unit, gpu))).collect();
    values.sort_by(|left, right| left.0.total_cmp(&right.0));
    let (highest, median) = (values.last().filter(|last| last.0 > 0.0)?.0, values[(values.len() - 1) / 2].0);
    let (low, high) = (values[0].0.min(median * (1.0 - LEAST_REACH)), highest.max(median * (1.0 + LEAST_REACH)));
    let bin = |value: f64| (((value - low) / (high - low) * BINS as f64) as usize).min(BINS - 1);
    let bins = values.chunk_by(|left, right| bin(left.0) == bin(right.0));
    let fullest = bins.clone().map(<[_]>::len).max()?;
    let bar = |alike: &[(f64, &TestedGpu)]| {
        let (value, first) = alike[0];
        let others =
            if alike.len() > 1 { format!(", and {}", counted(alike.len() - 1, "other")) } else { String::new() };
        Bar {
            x: BIN_WIDTH * bin(value),
            // One GPU must be seen beside hundreds.
            height: (HEIGHT * (alike.len() as f64).ln_1p() / (fullest as f64).ln_1p()).round() as u32,
            is_suspect: alike.iter().all(|(_, gpu)| gpu.is_suspect),
            tip: format!("{}: {}{others}", first.title(), three_digits(value)),
        }
    };
    let title = format!("{title}; the median is {}", three_digits(median));
    Some(Histogram { title, ends: [low, high].map(three_digits), bars: bins.map(bar).collect() })
}
