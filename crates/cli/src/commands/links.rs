use anyhow::Result;
use rankproof_fabric::{Peers, Ports};
use rankproof_harness::Plan;
use rankproof_harness::probes::{HostLink, RankLinks};
use rankproof_report::Stage;

use crate::job::Job;
use crate::options::Options;

#[derive(clap::Args)]
pub struct Links {
    #[command(flatten)]
    options: Options,
}

/// `plan`, followed by the tests of what lies between the ranks.
pub fn between_ranks(plan: Plan<'static>) -> Plan<'static> {
    let ports = Ports::watch(Ports::SYSFS);
    plan.then(Stage::Together, RankLinks).then_probe(rankproof_fabric::Links).then_probe(Peers).then_probe(ports)
}

impl Job for Links {
    fn options(&self) -> &Options {
        &self.options
    }

    fn plan(&self) -> Result<Plan<'static>> {
        Ok(between_ranks(self.options.plan().then(Stage::Alone, HostLink)))
    }

    /// One CPU rank has no link at all.
    fn least_ranks(&self) -> usize {
        if self.options.uses_gpu() { 1 } else { 2 }
    }

    fn adds_device_speed(&self) -> bool {
        false
    }
}
