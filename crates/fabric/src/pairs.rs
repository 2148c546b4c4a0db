//! Runs rounds of pairs on the ranks, for the tests of links and of peer access.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use rankproof_harness::{Context, Unsupported};
use rankproof_numerics::{Digest, Host, Memory, Seeded, threads};
use rankproof_ranks::{Group, Reduction};
use rankproof_report::fabric::{Fabric, Medium, PairTest};

use crate::schedule::{self, Round};

/// The first repeat touches new memory and makes connections.
const REPEATS: usize = 4;
/// A direction that takes longer than this in all gets no further repeats after its second.
const ENOUGH_TIME: Duration = Duration::from_millis(100);

/// What one direction showed. Both ranks of the pair have the same.
#[derive(Clone, Copy, Default)]
pub struct Direction {
    pub bytes_per_second: f64,
    pub damaged: bool,
}

/// What a pair showed.
pub struct Measured {
    /// From each of its ranks to the other.
    pub directions: [Direction; 2],
    pub latency_seconds: Option<f64>,
}

/// How data goes from one rank of a pair to the other.
pub trait Transfer {
    const MEDIUM: Medium;

    /// It gives none if this pair cannot be measured. Collective over the pair.
    fn measure(&mut self, pair: &Group) -> Result<Option<Measured>>;
}

/// The same random values on every rank, and their digest.
pub struct Payload<M: Memory> {
    pub values: M::Buffer<f64>,
    pub digest: Digest,
}

impl<M: Memory> Payload<M> {
    pub fn new(memory: &M, bytes: usize, seed: u64) -> Result<Self> {
        let data = Seeded::new(seed, "payload");
        let values = threads::tabulate(0..bytes / size_of::<f64>(), |index| data.real(index));
        Ok(Self { values: memory.upload(&values)?, digest: Host.digest(&values, 0)? })
    }
}

/// One step of [`repeat`].
pub enum Step {
    /// Poison the target. Untimed.
    Reset,
    Transfer,
    /// Say whether the target is damaged. Untimed.
    Check,
}

/// Times and checks transfers of `bytes`. Collective over the pair.
pub fn repeat(
    pair: &Group,
    bytes: usize,
    context: &Context,
    mut step: impl FnMut(Step) -> Result<bool>,
) -> Result<Direction> {
    let (mut direction, mut total) = (Direction::default(), 0.0);
    for repeat in 0..context.repeats.map_or(REPEATS, |repeats| repeats + 1) {
        step(Step::Reset)?;
        pair.barrier();
        let start = Instant::now();
        step(Step::Transfer)?;
        pair.barrier();
        // One rank may have started late, so the longer time is the true one.
        let mut seconds = [start.elapsed().as_secs_f64()];
        pair.reduce(&mut seconds, Reduction::Max);
        direction.damaged |= pair.any(step(Step::Check)?);
        direction.bytes_per_second = direction.bytes_per_second.max(bytes as f64 / seconds[0]);
        total += seconds[0];
        if repeat > 0 && total > ENOUGH_TIME.as_secs_f64() {
            break;
        }
    }
    Ok(direction)
}

/// Measures rank 0's `pairs`, and the retests that they call for. If none can be measured, the case is
/// unsupported for the reason `if_none`. Collective.
pub fn survey(
    context: &Context,
    pairs: Vec<[usize; 2]>,
    transfer: &mut impl Transfer,
    if_none: &str,
) -> Result<Option<Fabric>> {
    let world = &context.placement.group;
    let mut tests = None;
    if world.is_root() {
        let lead = |round: &Round| {
            world.broadcast(0, Some(Some(round.clone())));
            run_round(world, round, transfer)
        };
        tests = Some(schedule::survey(context.ranks, pairs, lead)?);
        world.broadcast(0, Some(None::<Round>));
    } else {
        while let Some(round) = world.broadcast::<Option<Round>>(0, None) {
            run_round(world, &round, transfer)?;
        }
    }
    if world.any(tests.as_ref().is_some_and(Vec::is_empty)) {
        bail!(Unsupported(if_none.into()));
    }
    Ok(tests.map(Fabric::Pairs))
}

/// The round's tests, on rank 0.
fn run_round<T: Transfer>(world: &Group, round: &Round, transfer: &mut T) -> Result<Vec<PairTest>> {
    let own = round.iter().position(|(ranks, _)| ranks.contains(&world.rank()));
    let pair = world.split(own.unwrap_or(round.len()));
    let mut test = None;
    if let Some(&(ranks, purpose)) = own.map(|place| &round[place]) {
        let first = usize::from(ranks[0] > ranks[1]);
        test = transfer.measure(&pair)?.filter(|_| pair.is_root()).map(|Measured { directions, latency_seconds }| {
            let both = [directions[first], directions[1 - first]];
            PairTest {
                ranks,
                medium: T::MEDIUM,
                bytes_per_second: both.map(|direction| direction.bytes_per_second),
                latency_seconds,
                damaged: both.map(|direction| direction.damaged),
                purpose,
            }
        });
    }
    // Ranks that are done leave the cores to those that are still timed.
    world.idle_until_all_arrive(Duration::MAX);
    Ok(world.gather(&test).into_iter().flatten().flatten().collect())
}
