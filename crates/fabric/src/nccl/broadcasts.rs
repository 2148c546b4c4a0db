//! Broadcasts between two ranks. A collective is as slow as its slowest rank, and pairs show which that is.

use std::time::Duration;

use anyhow::{Result, ensure};
use rankproof_harness::{Context, FaultKind};
use rankproof_numerics::Seeded;
use rankproof_ranks::Group;
use rankproof_report::fabric::Medium;

use super::data::{Buffers, Call, Collective, Element};
use super::library::Communicator;
use crate::pairs::{self, Direction, Measured, Step, Transfer};

pub const BYTES: usize = 64 << 20;

pub struct Broadcasts<'a> {
    pub buffers: Buffers,
    pub patience: Duration,
    pub context: &'a Context<'a>,
}

impl Broadcasts<'_> {
    fn direction(&mut self, pair: &Group, communicator: &Communicator, root: usize) -> Result<Direction> {
        let call = Call { root, ..Call::new(Collective::Broadcast, Element::F32, (pair.rank(), 2), BYTES) };
        let Self { buffers, patience, context } = self;
        let (keys, mut repeat) = (Seeded::new(context.placement.seed, "nccl pairs").child(root), 0);
        pairs::repeat(pair, BYTES, context, |step| {
            match step {
                Step::Reset => {
                    repeat += 1;
                    buffers.fill(&call, keys.bits(repeat), context.fault == Some(FaultKind::Bitflip))?;
                }
                Step::Transfer => {
                    communicator.start(&call, buffers)?;
                    ensure!(communicator.wait(*patience)?, "NCCL's broadcast between two ranks did not end");
                }
                Step::Check => return Ok(buffers.check(&call, keys.bits(repeat))?.is_some()),
            }
            Ok(false)
        })
    }
}

impl Transfer for Broadcasts<'_> {
    const MEDIUM: Medium = Medium::Nccl;

    fn measure(&mut self, pair: &Group) -> Result<Option<Measured>> {
        let communicator = Communicator::new(pair, self.context.placement.device())?;
        let directions = [self.direction(pair, &communicator, 0)?, self.direction(pair, &communicator, 1)?];
        Ok(Some(Measured { directions, latency_seconds: None }))
    }
}
