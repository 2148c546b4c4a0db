use std::time::Duration;

use anyhow::{Result, ensure};
use rankproof_harness::probes::{Burn, DeviceSpeed, HostLink, RankLinks};
use rankproof_harness::{BadInput, Size, Suite, Workloads};
use rankproof_report::Stage;

use super::{Computation, Job};
use crate::golden;
use crate::options::{Options, one_of};

const DEFAULT_BURN: Duration = Duration::from_secs(600);
/// A burn returns to the workloads this often, because they use parts of the GPU that DGEMM does not.
const LONGEST_BURN_ROUND: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Run {
    /// How thoroughly to test
    #[arg(long, default_value = "quick")]
    level: Level,
    /// How long `--level burn` goes on, such as 90s or 8h [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    duration: Option<Duration>,
    /// The workloads to run [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = one_of::<Family>())]
    only: Vec<Family>,
    #[command(flatten)]
    options: Options,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Level {
    /// Seconds: for a prolog
    Quick,
    /// Minutes, at sizes well past the caches: after an upgrade
    Standard,
    /// For --duration, with 90% of the GPU's memory in use: for a suspect node
    Burn,
    /// The smallest sizes, together only: for `selftest`
    #[value(hide = true)]
    Small,
}

/// The workload crates, and the links.
#[derive(Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Family {
    Sparse,
    Reduce,
    Triples,
    Transform,
    Poisson,
    Links,
}

impl Family {
    /// Those that `--only` lists, or all.
    pub fn chosen(only: &[Self]) -> Vec<Self> {
        <Self as strum::VariantArray>::VARIANTS
            .iter()
            .copied()
            .filter(|family| only.is_empty() || only.contains(family))
            .collect()
    }

    /// What the ranks compute together.
    pub fn workloads(self, size: Size) -> Workloads {
        match self {
            Self::Sparse => rankproof_sparse::cases::suite(size),
            Self::Reduce => rankproof_reduce::cases::suite(size),
            Self::Triples => rankproof_triples::cases::suite(size),
            Self::Transform => rankproof_transform::cases::suite(size),
            Self::Poisson => rankproof_poisson::cases::suite(size),
            Self::Links => vec![Box::new(RankLinks)],
        }
    }
}

impl Run {
    fn alone(&self, suite: &mut Suite) -> Result<()> {
        suite.run(&DeviceSpeed, Stage::Alone)?;
        for family in Family::chosen(&self.only) {
            let workloads =
                if family == Family::Links { vec![Box::new(HostLink) as _] } else { family.workloads(Size::Small) };
            workloads.iter().try_for_each(|workload| suite.run(&**workload, Stage::Alone).map(drop))?;
        }
        Ok(())
    }

    fn together(&self, suite: &mut Suite, size: Size) -> Result<()> {
        let mut workloads = Family::chosen(&self.only).into_iter().flat_map(|family| family.workloads(size));
        workloads.try_for_each(|workload| suite.run(&*workload, Stage::Together).map(drop))
    }

    fn burn(&self, suite: &mut Suite) -> Result<()> {
        suite.repeat_for(self.duration.unwrap_or(DEFAULT_BURN), |suite, time_left| {
            let start = std::time::Instant::now();
            self.alone(suite)?;
            self.together(suite, Size::Quick)?;
            let usual = suite.settings.clone();
            suite.settings.repeats = None;
            suite.settings.time_limit = time_left.saturating_sub(start.elapsed()).min(LONGEST_BURN_ROUND);
            suite.run(&Burn, Stage::Together)?;
            suite.settings = usual;
            Ok(())
        })
    }
}

impl Job for Run {
    fn options(&self) -> &Options {
        &self.options
    }

    fn prepare(&self) -> Result<Computation<'_>> {
        ensure!(self.duration.is_none() || self.level == Level::Burn, BadInput("--duration needs --level burn".into()));
        Ok(Box::new(move |suite| {
            suite.settings.golden = golden::digests(self.options.seed);
            match self.level {
                Level::Quick => self.alone(suite).and_then(|()| self.together(suite, Size::Quick)),
                Level::Standard => self.alone(suite).and_then(|()| self.together(suite, Size::Standard)),
                Level::Burn => self.burn(suite),
                Level::Small => self.together(suite, Size::Small),
            }?;
            Ok(None)
        }))
    }

    fn probes_speed(&self) -> bool {
        false
    }

    fn seconds_per_case(&self) -> f64 {
        if self.level == Level::Standard { 0.25 } else { 0.02 }
    }
}
