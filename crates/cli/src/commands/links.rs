use anyhow::Result;
use rankproof_harness::probes::{HostLink, RankLinks};
use rankproof_report::Stage;

use super::{Computation, Job};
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

    fn prepare(&self) -> Result<Computation<'_>> {
        Ok(Box::new(|suite| suite.run(&HostLink, Stage::Alone).and_then(|_| suite.run(&RankLinks, Stage::Together))))
    }

    /// One CPU rank has no link at all.
    fn least_ranks(&self) -> usize {
        if self.options.backends().iter().any(|backend| backend.uses_gpu()) { 1 } else { 2 }
    }

    fn probes_speed(&self) -> bool {
        false
    }
}
