use std::time::{Duration, Instant};

use rankproof_harness::{Remarks, Work};
use rankproof_numerics::{BackendError, Memory};
use rankproof_ranks::Group;

use crate::Terms;
use crate::slices::Slices;
use crate::tiles::{Plan, Tile};

/// More ranks than this are summed up by the slowest and the fastest.
const MOST_RANKS_LISTED: usize = 8;

/// What an execution spends time on besides computing.
#[derive(Clone, Copy)]
pub(super) enum Pause {
    Barrier,
    Copy,
    Digest,
}

const PAUSES: [&str; 3] = ["barrier", "copy", "digest"];

/// Paces the tiles of an execution, and tells this rank's computing from its pauses.
pub(super) struct Clock<M> {
    pub group: Group,
    memory: M,
    /// With barriers, the most tiles of any rank.
    rounds: Option<usize>,
    rounds_done: usize,
    is_idle: bool,
    start: Instant,
    computing: Duration,
    pauses: [Duration; PAUSES.len()],
    copied_bytes: usize,
    rates: Option<String>,
}

impl<M: Memory> Clock<M> {
    /// Collective.
    pub fn new(group: &Group, memory: &M, plan: Plan, barrier: bool) -> Self {
        Self {
            group: group.clone(),
            memory: memory.clone(),
            rounds: barrier.then(|| group.largest(plan.tiles().count())),
            rounds_done: 0,
            is_idle: plan.tiles().next().is_none(),
            start: Instant::now(),
            computing: Duration::ZERO,
            pauses: Default::default(),
            copied_bytes: 0,
            rates: None,
        }
    }

    pub fn has_barriers(&self) -> bool {
        self.rounds.is_some()
    }

    pub fn start(&mut self) {
        (self.rounds_done, self.copied_bytes, self.pauses, self.start) = (0, 0, Default::default(), Instant::now());
    }

    /// Lets the queued work end, then times `work` apart.
    pub fn pause<T>(
        &mut self,
        pause: Pause,
        work: impl FnOnce() -> Result<T, BackendError>,
    ) -> Result<T, BackendError> {
        self.memory.synchronize()?;
        let start = Instant::now();
        let result = work();
        self.pauses[pause as usize] += start.elapsed();
        result
    }

    /// With barriers, meets the other ranks and uploads the tile's slices again.
    pub fn before_tile(&mut self, slices: &mut Slices<M>, tile: &Tile) -> Result<(), BackendError> {
        if self.has_barriers() {
            self.meet()?;
            self.copied_bytes += self.pause(Pause::Copy, || slices.upload_again(tile))?;
        }
        Ok(())
    }

    /// Waits for the device, and joins the barriers of ranks that have more tiles.
    pub fn stop(&mut self) -> Result<(), BackendError> {
        while self.rounds.is_some_and(|rounds| self.rounds_done < rounds) {
            self.meet()?;
        }
        self.memory.synchronize()?;
        self.computing = self.start.elapsed().saturating_sub(self.pauses.iter().sum());
        Ok(())
    }

    fn meet(&mut self) -> Result<(), BackendError> {
        let group = self.group.clone();
        self.rounds_done += 1;
        self.pause(Pause::Barrier, || {
            group.barrier();
            Ok(())
        })
    }

    /// Gathers the ranks' rates in the last execution, for the remarks. Collective.
    pub fn gather_rates(&mut self, work: Work) {
        let ranks = self.group.all_gather(&(work.flops as f64 / 1e12, self.computing.as_secs_f64()));
        let busy = || ranks.iter().filter(|(teraflops, _)| *teraflops > 0.0);
        let rate = |&(teraflops, seconds): &(f64, f64)| if teraflops > 0.0 { teraflops / seconds } else { 0.0 };
        self.rates = busy().map(|&(_, seconds)| seconds).reduce(f64::max).map(|longest| {
            let per_rank = if ranks.len() <= MOST_RANKS_LISTED {
                ranks.iter().map(|rank| show_rate(rate(rank))).collect::<Vec<_>>().join(", ")
            } else {
                let (least, most) = (busy().map(rate).fold(f64::MAX, f64::min), busy().map(rate).fold(0.0, f64::max));
                format!("{} to {} on the {} ranks with tiles", show_rate(least), show_rate(most), busy().count())
            };
            let total = busy().map(|&(teraflops, _)| teraflops).sum::<f64>() / longest;
            format!("{} TFlop/s in total, per rank {per_rank}", show_rate(total))
        });
    }

    pub fn remarks(&self, slices: &Slices<M>) -> Remarks {
        let shown = [self.has_barriers(), self.has_barriers(), !self.pauses[Pause::Digest as usize].is_zero()];
        let pauses = PAUSES.into_iter().zip(self.pauses).zip(shown).filter_map(|(pause, shown)| shown.then_some(pause));
        let mut phases: Vec<_> = pauses.collect();
        if !phases.is_empty() {
            phases.push(("compute", self.computing));
        }
        let counts = [
            ("bytes copied", self.copied_bytes),
            ("ranks that stream", usize::from(slices.are_streamed)),
            ("ranks without a tile", usize::from(self.is_idle)),
        ];
        let counts =
            counts.into_iter().filter(|&(_, count)| count > 0).map(|(name, count)| (name.into(), count as u64));
        Remarks { phases, counts: counts.collect(), note: self.rates.clone() }
    }
}

/// Three digits.
fn show_rate(rate: f64) -> String {
    let decimals = if rate > 0.0 { (2.0 - rate.log10().floor()).max(0.0) } else { 0.0 };
    format!("{rate:.0$}", decimals as usize)
}

/// The flops of so many triples.
pub(super) fn work(plan: Plan, triples: usize, terms: Terms) -> Work {
    Work { bytes: 0, flops: terms.flops(plan.shape).saturating_mul(triples as u64) }
}
