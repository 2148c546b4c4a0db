use anyhow::Result;
use rankproof_harness::{Size, Workload};
use rankproof_report::Stage;

use super::{Computation, Job};
use crate::options::{Options, one_of};

#[derive(clap::Args)]
pub struct Run {
    /// How thoroughly to test
    #[arg(long, default_value = "quick")]
    level: Level,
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
}

/// The workload crates.
#[derive(Clone, Copy, PartialEq, Eq, strum::EnumString, strum::VariantNames, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
enum Family {
    Sparse,
}

impl Family {
    fn workloads(self, size: Size) -> Vec<Box<dyn Workload>> {
        match self {
            Self::Sparse => rankproof_sparse::cases::suite(size),
        }
    }
}

impl Job for Run {
    fn options(&self) -> &Options {
        &self.options
    }

    fn prepare(&self) -> Result<Computation<'_>> {
        let size = if self.level == Level::Quick { Size::Quick } else { Size::Standard };
        let chosen = <Family as strum::VariantArray>::VARIANTS
            .iter()
            .filter(|family| self.only.is_empty() || self.only.contains(family));
        Ok(Box::new(move |suite| {
            for (stage, size) in [(Stage::Alone, Size::Small), (Stage::Together, size)] {
                for workload in chosen.clone().flat_map(|family| family.workloads(size)) {
                    suite.run(&*workload, stage)?;
                }
            }
            Ok(None)
        }))
    }

    fn seconds_per_case(&self) -> f64 {
        if self.level == Level::Quick { 0.02 } else { 0.25 }
    }
}
