use anyhow::Result;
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

impl Job for Links {
    fn options(&self) -> &Options {
        &self.options
    }

    fn plan(&self) -> Result<Plan<'static>> {
        Ok(self.options.plan().then(Stage::Alone, HostLink).then(Stage::Together, RankLinks))
    }

    /// One CPU rank has no link at all.
    fn least_ranks(&self) -> usize {
        if self.options.uses_gpu() { 1 } else { 2 }
    }

    fn adds_device_speed(&self) -> bool {
        false
    }
}
