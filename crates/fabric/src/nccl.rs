//! NCCL's collectives, with every element of every repeat checked.

mod broadcasts;
mod data;
mod library;
mod search;

use std::cell::RefCell;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use rankproof_harness::{Backend, Case, Context, FaultKind, Probe, Unsupported};
use rankproof_numerics::Seeded;
use rankproof_ranks::{Group, Reduction};
use rankproof_report::fabric::{CollectiveFailure, CollectiveRate, CollectiveTest, Fabric};
use rankproof_report::{Seconds, ranks_by_host};
use strum::VariantArray;

use broadcasts::Broadcasts;
pub use data::SOURCE;
use data::{Buffers, Call, Collective, Element};
use library::Communicator;
pub use library::require as find_nccl;
pub use search::search;

use crate::{pairs, schedule};

/// NCCL changes its protocol and its algorithm with the size.
const SIZES: [usize; 5] = [8, 8 << 10, 1 << 20, 64 << 20, 1 << 30];
const REPEATS: usize = 3;

/// The cases `nccl/COLLECTIVE`, and `nccl/pairs`.
pub struct Nccl {
    largest_bytes: usize,
    is_required: bool,
    patience: Duration,
    /// That of all ranks, which is kept from case to case.
    communicator: RefCell<Option<Communicator>>,
}

impl Nccl {
    /// Sizes go up to 1 GiB if it `is_thorough`, and else to 64 MiB. Where NCCL cannot be used, that is an error
    /// if it `is_required`, and else leaves its cases unsupported. `timeout` is the ranks' deadline.
    pub fn new(is_thorough: bool, is_required: bool, timeout: Duration) -> Self {
        let largest_bytes = SIZES[SIZES.len() - if is_thorough { 1 } else { 2 }];
        // A hang must show before the deadline ends the job.
        Self { largest_bytes, is_required, patience: timeout / 4, communicator: RefCell::default() }
    }

    fn observe(&self, case: &Case, context: &Context) -> Result<Option<Fabric>> {
        let (world, device) = (&context.placement.group, context.placement.device());
        ensure!(world.size() > 1, Unsupported("it needs two or more GPUs".into()));
        world.agree(library::require()).map_err(|error| Unsupported(format!("{error:#}")))?;
        // Even the pairs start with this one, so that all ranks learn together if NCCL refuses them.
        let communicator = self.communicator.take().map_or_else(|| Communicator::new(world, device), Ok)?;
        if let Some(&collective) = Collective::VARIANTS.get(case.operation) {
            let tests = self.test_and_search(collective, context, communicator)?;
            return Ok(world.is_root().then_some(Fabric::Collectives(tests)));
        }
        drop(communicator);
        let buffers = world.agree(Buffers::new(device, broadcasts::BYTES))?;
        let broadcasts = &mut Broadcasts { buffers, patience: self.patience, context };
        pairs::survey(context, schedule::rings(context.ranks), broadcasts, "it needs two or more GPUs")
    }

    fn test_and_search(
        &self,
        collective: Collective,
        context: &Context,
        communicator: Communicator,
    ) -> Result<Vec<CollectiveTest>> {
        let (world, device) = (&context.placement.group, context.placement.device());
        // An all-to-all has an element for each rank at least.
        let mut buffers = world.agree(Buffers::new(device, self.largest_bytes.max(size_of::<f32>() * world.size())))?;
        let all = Vec::from_iter(0..world.size());
        let first = self.test(collective, context, (world, &all), &communicator, &mut buffers)?;
        if first.failure.is_none() {
            self.communicator.replace(Some(communicator));
            return Ok(vec![first]);
        }
        drop(communicator);

        let mut host_of = vec![0; context.ranks.len()];
        for (host, ranks) in ranks_by_host(context.ranks).into_iter().enumerate() {
            ranks.into_iter().for_each(|rank| host_of[rank] = host);
        }
        let mut tests = vec![first];
        search(&world.broadcast(0, Some(host_of)), |members| {
            let is_member = members.contains(&world.rank());
            let group = world.split(is_member.into());
            let mut attempt =
                || self.test(collective, context, (&group, members), &Communicator::new(&group, device)?, &mut buffers);
            let test = is_member.then(&mut attempt).transpose()?;
            world.idle_until_all_arrive(Duration::MAX);
            anyhow::Ok(tests.push_mut(world.broadcast(members[0], test)).failure.is_some())
        })?;
        Ok(tests)
    }

    /// Runs each size and type until one fails. Collective over `group`, whose ranks in the job are `members`.
    fn test(
        &self,
        collective: Collective,
        context: &Context,
        (group, members): (&Group, &[usize]),
        communicator: &Communicator,
        buffers: &mut Buffers,
    ) -> Result<CollectiveTest> {
        let mut test = CollectiveTest { ranks: members.into(), rates: Vec::new(), failure: None };
        let sizes = SIZES.into_iter().filter(|&bytes| bytes <= self.largest_bytes);
        for (number, (bytes, &element)) in
            sizes.flat_map(|bytes| Element::VARIANTS.iter().map(move |element| (bytes, element))).enumerate()
        {
            let call = Call::new(collective, element, (group.rank(), group.size()), bytes);
            let failure = |hung, what| {
                Some(CollectiveFailure { hung, detail: format!("{what}, on {} bytes of {element}", call.bytes()) })
            };
            let mut samples = Vec::new();
            // The first call makes the connections. It is checked, but not timed, and gets no fault.
            for repeat in 0..=context.repeats.unwrap_or(REPEATS) {
                let key = Seeded::new(context.placement.seed, "nccl").child(number).bits(repeat);
                let fault = context.fault.filter(|_| repeat > 0);
                buffers.fill(&call, key, fault == Some(FaultKind::Bitflip))?;
                group.barrier();
                let start = Instant::now();
                if fault != Some(FaultKind::Hang) {
                    communicator.start(&call, buffers)?;
                }
                let has_ended = fault != Some(FaultKind::Hang) && communicator.wait(self.patience)?;
                samples.push(start.elapsed().as_secs_f64());
                if group.any(!has_ended) {
                    test.failure = failure(true, format!("it did not end within {:.0} s", self.patience.as_secs_f64()));
                    return Ok(test);
                }
                let wrong = buffers.check(&call, key)?;
                if group.any(wrong.is_some()) {
                    let (count, first) = group.all_gather(&wrong).into_iter().flatten().next().expect("a rank has one");
                    test.failure = failure(false, format!("{count} wrong in a rank's result, first at index {first}"));
                    return Ok(test);
                }
            }
            group.reduce(&mut samples, Reduction::Max);
            let seconds = Seconds::of(samples.split_off(1)).median;
            let (element, bytes) = (element.to_string(), call.bytes() as u64);
            test.rates.push(CollectiveRate {
                element,
                bytes,
                seconds,
                bus_bytes_per_second: call.bus_bytes() / seconds,
            });
        }
        Ok(test)
    }
}

impl Probe for Nccl {
    fn cases(&self, backends: &[Backend]) -> Vec<Case> {
        let Some(&backend) = backends.iter().find(|backend| backend.uses_gpu()) else { return Vec::new() };
        let case = |(operation, (name, input))| Case {
            operation,
            least_ranks: if self.is_required { 1 } else { 2 },
            limit: None,
            ..Case::new(format!("nccl/{name}"), backend, input)
        };
        let of_all = |collective: &Collective| (collective.to_string(), format!("8 to {} bytes", self.largest_bytes));
        let of_pairs = ("pairs".into(), format!("{} bytes", broadcasts::BYTES));
        Collective::VARIANTS.iter().map(of_all).chain([of_pairs]).enumerate().map(case).collect()
    }

    fn takes(&self, fault: FaultKind) -> bool {
        matches!(fault, FaultKind::Bitflip | FaultKind::Hang)
    }

    fn run(&self, case: &Case, context: &Context) -> Result<Option<Fabric>> {
        match self.observe(case, context).map_err(anyhow::Error::downcast) {
            Ok(fabric) => Ok(fabric),
            Err(Ok(Unsupported(why))) if self.is_required => Err(anyhow!("NCCL cannot be tested: {why}")),
            Err(Ok(Unsupported(why))) => Err(Unsupported(format!("NCCL was not tested: {why}")).into()),
            Err(Err(error)) => Err(error),
        }
    }
}
