//! What a report has measured of each GPU, as plain numbers for metrics, charts and trends.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::hardware::{Observed, Path};
use crate::{Gpu, Report, Speed};

/// One number that describes a GPU. It displays as its metric's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[derive(strum::Display, strum::VariantArray, strum::EnumMessage)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Figure {
    /// The bytes read and written by a copy in its memory.
    MemoryBytesPerSecond,
    /// The rate of an f16 product on its tensor cores.
    TensorOperationsPerSecond,
    /// The rate of cuBLAS's DGEMM.
    DgemmOperationsPerSecond,
    /// The rate of a copy from the host.
    UploadBytesPerSecond,
    /// The rate of a copy to the host.
    DownloadBytesPerSecond,
    /// Its highest temperature under load.
    TemperatureCelsius,
    /// Its mean power under steady load.
    PowerWatts,
    /// The share of its memory that was tested.
    MemoryTestedRatio,
    /// The multiprocessors that were tested.
    MultiprocessorsTested,
    /// Corrected ECC errors since the driver was loaded.
    CorrectedEccErrors,
    /// Uncorrectable ECC errors since the driver was loaded.
    UncorrectableEccErrors,
    /// Packets that were sent again over PCIe.
    PcieReplays,
    /// Errors on its NVLinks.
    NvlinkErrors,
}

impl Figure {
    /// Its title with its unit, and the value of that unit, if it is worth a chart.
    pub(crate) fn axis(self) -> Option<(&'static str, f64)> {
        Some(match self {
            Self::MemoryBytesPerSecond => ("memory, GB/s", 1e9),
            Self::TensorOperationsPerSecond => ("tensor cores, TFlop/s", 1e12),
            Self::DgemmOperationsPerSecond => ("DGEMM, TFlop/s", 1e12),
            Self::UploadBytesPerSecond => ("from the host, GB/s", 1e9),
            Self::DownloadBytesPerSecond => ("to the host, GB/s", 1e9),
            Self::TemperatureCelsius => ("temperature, °C", 1.0),
            Self::PowerWatts => ("power, W", 1.0),
            Self::CorrectedEccErrors => ("corrected ECC errors", 1.0),
            _ => return None,
        })
    }
}

/// The figures of one GPU in one run.
pub type Figures = BTreeMap<Figure, f64>;

/// For each GPU by its UUID, the figures of each run by its start, in seconds since 1970.
pub type History = BTreeMap<String, BTreeMap<u64, Figures>>;

/// A GPU that a report has tested.
#[derive(Clone, Debug, PartialEq)]
pub struct TestedGpu<'a> {
    /// Its host.
    pub host: &'a str,
    /// What it is.
    pub gpu: &'a Gpu,
    /// Whether one of its ranks is a suspect.
    pub is_suspect: bool,
    /// What was measured. It has no rates if another process or rank was using it.
    pub figures: Figures,
}

impl TestedGpu<'_> {
    pub(crate) fn title(&self) -> String {
        format!("{} on {}", self.gpu.title(), self.host)
    }
}

impl Report {
    /// Each GPU, by its UUID.
    pub fn tested_gpus(&self) -> BTreeMap<&str, TestedGpu<'_>> {
        let mut gpus = BTreeMap::new();
        for (rank, gpu) in self.ranks.iter().flat_map(|rank| rank.gpus.iter().map(move |gpu| (rank, gpu))) {
            gpus.insert(&*gpu.uuid, TestedGpu { host: &rank.host, gpu, is_suspect: false, figures: Figures::new() });
        }
        let accused = self.suspects.iter().flat_map(|suspect| &suspect.ranks).filter_map(|&rank| self.ranks.get(rank));
        for gpu in accused.flat_map(|rank| &rank.gpus) {
            gpus.entry(&gpu.uuid).and_modify(|gpu| gpu.is_suspect = true);
        }
        let mut add = |uuid: &str, figures: &[(Figure, Option<f64>)]| {
            let known = figures.iter().filter_map(|&(figure, value)| Some((figure, value?)));
            gpus.get_mut(uuid).into_iter().for_each(|gpu| gpu.figures.extend(known.clone()));
        };
        for covered in &self.coverage {
            let (share, multiprocessors) = (covered.memory_share, covered.multiprocessors as f64);
            let figures = [(Figure::MemoryTestedRatio, share), (Figure::MultiprocessorsTested, multiprocessors)];
            add(&covered.uuid, &figures.map(|(figure, value)| (figure, Some(value))));
        }
        for case in &self.cases {
            for test in &case.gpus {
                let is_timed = self.ranks.get(test.rank).is_some_and(|rank| rank.has_gpus_to_itself());
                add(&test.uuid, &of_test(&test.observed, is_timed));
            }
            let is_dgemm = case.speed == Some(Speed::Device) && case.flops > 0 && case.backend.uses_gpu();
            for (rank, seconds) in
                self.ranks.iter().zip(&case.rank_seconds).filter(|(rank, _)| is_dgemm && rank.has_gpus_to_itself())
            {
                let rate = seconds.map(|seconds| case.flops as f64 / seconds.median);
                add(&rank.gpus[0].uuid, &[(Figure::DgemmOperationsPerSecond, rate)]);
            }
        }
        gpus
    }
}

fn of_test(observed: &Observed, is_timed: bool) -> Vec<(Figure, Option<f64>)> {
    let of_path = |path| match path {
        Path::Memory => Figure::MemoryBytesPerSecond,
        Path::Tensor => Figure::TensorOperationsPerSecond,
        Path::Upload => Figure::UploadBytesPerSecond,
        Path::Download => Figure::DownloadBytesPerSecond,
    };
    let count = |count: Option<u64>| count.map(|count| count as f64);
    match observed {
        Observed::Speed(speed) if is_timed => {
            speed.rates.iter().map(|rate| (of_path(rate.path), Some(rate.best()))).collect()
        }
        Observed::Stress(stress) => vec![(Figure::PowerWatts, stress.mean_watts)],
        Observed::Health(health) => vec![
            (Figure::TemperatureCelsius, health.under_load.celsius.map(f64::from)),
            (Figure::CorrectedEccErrors, count(health.after.corrected_ecc_errors)),
            (Figure::UncorrectableEccErrors, count(health.after.uncorrectable_ecc_errors)),
            (Figure::PcieReplays, count(health.after.pcie_replays)),
            (Figure::NvlinkErrors, count(health.after.nvlink_errors)),
        ],
        _ => Vec::new(),
    }
}
