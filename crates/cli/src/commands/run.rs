use std::time::Duration;

use anyhow::{Result, ensure};
use rankproof_harness::probes::{Burn, DeviceSpeed, HostLink, RankLinks};
use rankproof_harness::{BadInput, Output, Plan, Runner, Size, Workloads};
use rankproof_report::Stage;

use crate::job::Job;
use crate::options::{Options, one_of};

const DEFAULT_BURN: Duration = Duration::from_secs(600);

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
    /// Print the cases as --case takes them, each with its backend, and run nothing
    #[arg(long, conflicts_with_all = ["json", "html", "junit", "prometheus", "drain_list", "inject"])]
    list: bool,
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
    /// Each rank computes small cases by itself.
    fn alone(&self, plan: Plan<'static>) -> Plan<'static> {
        Family::chosen(&self.only).into_iter().fold(plan.then(Stage::Alone, DeviceSpeed), |plan, family| match family {
            Family::Links => plan.then(Stage::Alone, HostLink),
            _ => plan.then_all(Stage::Alone, family.workloads(Size::Small)),
        })
    }

    fn together(&self, plan: Plan<'static>, size: Size) -> Plan<'static> {
        plan.then_all(Stage::Together, Family::chosen(&self.only).into_iter().flat_map(|family| family.workloads(size)))
    }
}

impl Job for Run {
    fn options(&self) -> &Options {
        &self.options
    }

    fn check_arguments(&self) -> Result<()> {
        ensure!(self.duration.is_none() || self.level == Level::Burn, "--duration needs --level burn");
        Ok(())
    }

    fn only_lists(&self) -> bool {
        self.list
    }

    fn plan(&self) -> Result<Plan<'static>> {
        let (empty, backends) = (self.options.plan(), self.options.backends());
        for family in &self.only {
            let has_cases = family.workloads(Size::Small).iter().any(|workload| !workload.cases(&backends).is_empty());
            ensure!(has_cases, BadInput(format!("{family} has no case on {}", self.options.backend_list())));
        }
        Ok(match self.level {
            Level::Quick => self.together(self.alone(empty), Size::Quick),
            Level::Standard => self.together(self.alone(empty), Size::Standard),
            Level::Burn => self.together(self.alone(empty), Size::Quick).then(Stage::Together, Burn),
            Level::Small => self.together(empty, Size::Small),
        })
    }

    fn execute(&self, runner: &mut Runner, plan: &Plan) -> Result<Option<Output>> {
        match self.level {
            Level::Burn => runner.burn(plan, self.duration.unwrap_or(DEFAULT_BURN)).map(|()| None),
            _ => runner.run(plan),
        }
    }

    fn adds_device_speed(&self) -> bool {
        false
    }

    fn time_per_case(&self) -> Duration {
        Duration::from_millis(if self.level == Level::Standard { 250 } else { 20 })
    }
}
