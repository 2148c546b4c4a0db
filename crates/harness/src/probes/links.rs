use std::time::{Duration, Instant};

use anyhow::Result;
use rankproof_numerics::{Array, Comparison, Host, Memory, Seeded, threads};
use rankproof_ranks::{Exchange, Group, Partition};

use super::{one_backend_for_each_processor, transfer};
use crate::{Backend, Case, Evidence, Fault, Placement, Problem, Remarks, Trial, Work, Workload};

/// Up to 16 ranks, every pair meets. More would take a time that grows with the job.
const MOST_ROUNDS: usize = 15;

/// Checked messages between the ranks' memories, in rounds of disjoint pairs. For the together stage.
pub struct RankLinks;

impl RankLinks {
    /// Each case's id, and the elements of its messages.
    fn transfers(backend: Backend) -> [(&'static str, usize); 2] {
        [("links/ranks/latency", 1), ("links/ranks/bandwidth", if backend.uses_gpu() { 1 << 19 } else { 1 << 16 })]
    }
}

impl Workload for RankLinks {
    fn cases(&self, backends: &[Backend]) -> Vec<Case> {
        let on = |backend| {
            let case = move |(operation, (id, elements))| Case {
                operation,
                least_ranks: 2,
                ..transfer(id, backend, elements)
            };
            Self::transfers(backend).into_iter().enumerate().map(case)
        };
        one_backend_for_each_processor(backends).flat_map(on).collect()
    }

    fn load<'a>(&'a self, placement: &'a Placement) -> Result<Box<dyn Problem + 'a>> {
        Ok(Box::new(|case: &Case, _| -> Result<Box<dyn Trial>> {
            let (_, elements) = Self::transfers(case.backend)[case.operation];
            Ok(match case.backend.uses_gpu() {
                true => Box::new(Rounds::new(placement, placement.device(), elements)?),
                false => Box::new(Rounds::new(placement, &Host, elements)?),
            })
        }))
    }
}

/// The partner of `rank` in one round of a round-robin tournament, unless it sits that round out.
fn partner(rank: usize, ranks: usize, round: usize) -> Option<usize> {
    let circle = ranks.next_multiple_of(2) - 1;
    let other = match rank {
        _ if rank == circle => round,
        _ if rank == round => circle,
        _ => (2 * round + circle - rank) % circle,
    };
    (other < ranks).then_some(other)
}

/// Evenly spaced rounds, so that near and far ranks meet.
fn rounds(ranks: usize) -> impl Iterator<Item = usize> {
    let all = ranks.next_multiple_of(2) - 1;
    let count = all.min(MOST_ROUNDS);
    (0..count).map(move |round| round * all / count)
}

struct Round<M: Memory> {
    partner: Option<usize>,
    payload: Seeded,
    source: M::Buffer<f64>,
    exchange: Exchange<M>,
    /// The least of all executions, which waiting for a late partner does not lengthen.
    best: Duration,
}

struct Rounds<M: Memory> {
    group: Group,
    memory: M,
    rounds: Vec<Round<M>>,
    summary: Option<String>,
}

impl<M: Memory> Rounds<M> {
    fn new(placement: &Placement, memory: &M, elements: usize) -> Result<Self> {
        let group = &placement.group;
        let plan = |round| {
            let partner = partner(group.rank(), group.size(), round);
            let counts =
                Partition::from_counts((0..group.size()).map(|rank| if Some(rank) == partner { elements } else { 0 }));
            let payload = Seeded::new(placement.seed, "payload").child(group.rank()).child(round);
            let source = memory.upload(&threads::tabulate(0..counts.total(), |index| payload.real(index)))?;
            let exchange = Exchange::new(group, memory, counts.clone(), counts)?;
            Ok(Round { partner, payload, source, exchange, best: Duration::MAX })
        };
        let rounds = group.agree(rounds(group.size()).map(plan).collect::<Result<_>>())?;
        Ok(Self { group: group.clone(), memory: memory.clone(), rounds, summary: None })
    }

    /// The median and the slowest link, on rank 0. Collective.
    fn summarise(&self) -> Option<String> {
        let own = self.rounds.iter().filter_map(|round| Some((round.best, self.group.rank(), round.partner?)));
        let mut links = self.group.gather(&own.collect::<Vec<_>>())?.concat();
        links.sort_unstable();
        let (median, &(slowest, one, other)) = (links[links.len() / 2].0, links.last()?);
        let bytes = self.rounds.iter().map(|round| round.source.len()).max()? * size_of::<f64>();
        let show = |time: Duration| match bytes {
            ..1024 => format!("{time:.1?}"),
            _ => format!("{:.2} GB/s each way", bytes as f64 / time.as_secs_f64() / 1e9),
        };
        let transport = if M::IS_HOST { String::new() } else { format!(", {} transport", self.group.transport()) };
        Some(format!(
            "median link {}, slowest {} between ranks {one} and {other}{transport}",
            show(median),
            show(slowest)
        ))
    }
}

impl<M: Memory> Trial for Rounds<M> {
    fn reset(&mut self) -> Result<()> {
        for Round { exchange, source, .. } in &mut self.rounds {
            exchange.poison()?;
            self.memory.copy(source, exchange.outbox_mut())?;
        }
        Ok(self.memory.synchronize()?)
    }

    fn execute(&mut self, fault: &mut Fault) -> Result<()> {
        for Round { exchange, best, .. } in &mut self.rounds {
            fault.offer_exchange(exchange);
            self.group.barrier();
            let start = Instant::now();
            exchange.run(|| ())?;
            *best = start.elapsed().min(*best);
        }
        Ok(())
    }

    fn observe(&mut self, evidence: &mut Evidence) -> Result<()> {
        for (number, &Round { ref exchange, payload, .. }) in self.rounds.iter().enumerate() {
            let check_sent = |sent: &[f64]| Comparison::same_bits(sent, |index| payload.real(index));
            evidence.exchange(&format!("round {}", number + 1), exchange, check_sent)?;
        }
        self.summary = self.summarise();
        Ok(())
    }

    fn work(&self) -> Work {
        Work::per_element(self.rounds.iter().map(|round| round.source.len()).sum(), 8, 0)
    }

    fn remarks(&self) -> Remarks {
        Remarks { note: self.summary.clone(), ..Remarks::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pair_of_up_to_sixteen_ranks_meets_once() {
        for (ranks, rank) in (2..=16).flat_map(|ranks| (0..ranks).map(move |rank| (ranks, rank))) {
            let mut met: Vec<usize> = rounds(ranks).filter_map(|round| partner(rank, ranks, round)).collect();
            met.sort_unstable();
            assert!(met.into_iter().eq((0..ranks).filter(|&other| other != rank)), "rank {rank} of {ranks}");
        }
    }

    #[test]
    fn pairs_are_mutual_in_a_large_job() {
        for (round, rank) in rounds(4095).flat_map(|round| (0..4095).map(move |rank| (round, rank))) {
            assert!(partner(rank, 4095, round).is_none_or(|other| partner(other, 4095, round) == Some(rank)));
        }
    }
}
