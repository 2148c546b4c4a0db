use std::time::Instant;

use anyhow::Result;
use rankproof_harness::{Backend, Case, Context, Fault, FaultKind, Probe};
use rankproof_numerics::{Array, Host, Memory};
use rankproof_ranks::{Exchange, Group, Partition, Transport};
use rankproof_report::fabric::{Fabric, Medium};

use crate::pairs::{self, Direction, Measured, Payload, Step, Transfer};
use crate::schedule;

const LATENCY_REPEATS: usize = 16;

/// The case `links/pairs`: MPI messages between pairs of ranks, timed and checked in both directions.
pub struct Links;

impl Links {
    /// At 400 Gb/s they take 340 and 84 µs, of which starting a message is a few percent.
    fn bytes(backend: Backend) -> usize {
        if backend.uses_gpu() { 16 << 20 } else { 4 << 20 }
    }
}

impl Probe for Links {
    fn cases(&self, backends: &[Backend]) -> Vec<Case> {
        let backend = backends.iter().find(|backend| backend.uses_gpu()).or(backends.first());
        let case = |&backend| Case {
            least_ranks: 2,
            limit: None,
            ..Case::new("links/pairs", backend, format!("{} bytes", Self::bytes(backend)))
        };
        backend.map(case).into_iter().collect()
    }

    fn takes(&self, fault: FaultKind) -> bool {
        matches!(fault, FaultKind::Bitflip | FaultKind::Nan | FaultKind::Stale)
    }

    fn run(&self, case: &Case, context: &Context) -> Result<Option<Fabric>> {
        let placement = context.placement;
        // Staging would time the GPU's link to its host, which has a test of its own, and hide the network's rate.
        match case.backend.uses_gpu() && placement.group.transport() == Transport::Device {
            true => survey(placement.device(), Self::bytes(case.backend), context),
            false => survey(&Host, Self::bytes(case.backend), context),
        }
    }
}

fn survey<M: Memory>(memory: &M, bytes: usize, context: &Context) -> Result<Option<Fabric>> {
    let payload = context.placement.group.agree(Payload::new(memory, bytes, context.placement.seed))?;
    pairs::survey(
        context,
        schedule::rings(context.ranks),
        &mut Messages { memory, payload, context },
        "it needs two ranks",
    )
}

struct Messages<'a, M: Memory> {
    memory: &'a M,
    payload: Payload<M>,
    context: &'a Context<'a>,
}

impl<M: Memory> Messages<'_, M> {
    /// An exchange in which this rank of `pair` sends and receives so many values.
    fn exchange(&self, pair: &Group, sent: usize, received: usize) -> Result<Exchange<M>> {
        let with_other = |count| Partition::from_counts([0, 1].map(|rank| if rank == pair.rank() { 0 } else { count }));
        Ok(Exchange::new(pair, self.memory, with_other(sent), with_other(received))?)
    }

    fn direction(&self, pair: &Group, sender: usize) -> Result<Direction> {
        let (Self { memory, payload, context }, is_sender) = (self, pair.rank() == sender);
        let count = payload.values.len();
        let mut exchange = if is_sender { self.exchange(pair, count, 0) } else { self.exchange(pair, 0, count) }?;
        pairs::repeat(pair, count * size_of::<f64>(), context, |step| {
            match step {
                Step::Reset if is_sender => memory.copy(&payload.values, exchange.outbox_mut())?,
                Step::Reset => exchange.poison()?,
                Step::Transfer => {
                    Fault::from(context.fault).offer_exchange(&mut exchange);
                    exchange.run(|| ())?;
                }
                Step::Check => return Ok(!is_sender && memory.digest(exchange.inbox(), 0)? != payload.digest),
            }
            Ok(memory.synchronize().map(|()| false)?)
        })
    }

    fn latency_seconds(&self, pair: &Group) -> Result<f64> {
        let (mut exchange, mut shortest) = (self.exchange(pair, 1, 1)?, f64::INFINITY);
        for _ in 0..LATENCY_REPEATS {
            // The first message may be there already. The second cannot be sent before the first has arrived.
            let start = Instant::now();
            exchange.run(|| ()).and_then(|()| exchange.run(|| ()))?;
            shortest = shortest.min(start.elapsed().as_secs_f64() / 2.0);
        }
        Ok(shortest)
    }
}

impl<M: Memory> Transfer for Messages<'_, M> {
    const MEDIUM: Medium = if M::IS_HOST { Medium::HostMemory } else { Medium::DeviceMemory };

    fn measure(&mut self, pair: &Group) -> Result<Option<Measured>> {
        let latency_seconds = Some(self.latency_seconds(pair)?);
        Ok(Some(Measured { directions: [self.direction(pair, 0)?, self.direction(pair, 1)?], latency_seconds }))
    }
}
