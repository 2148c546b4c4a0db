//! Holds ranks that did the same work against each other. It needs no baseline.

use std::collections::BTreeMap;

use crate::{Backend, Case, Estimate, Rank};

/// Below this, a GPU case takes as long as its launch, which tells of the host and not of the GPU.
const SHORTEST_JUDGED_SECONDS: f64 = 200e-6;
/// Healthy host links differ with the NUMA node, while one that lost lanes takes twice the time.
const LINK_EXCESS: f64 = 0.5;

/// When a rank counts as slow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SlowMargin {
    /// By how much it must exceed the median of its peers: 0.1 is 10%.
    pub excess: f64,
    /// Whether to judge all ranks, and not only those that have a GPU to themselves.
    pub any_ranks: bool,
}

impl SlowMargin {
    /// From `--slow-margin`, which also asks for every rank to be judged.
    pub fn from_percent(percent: Option<f64>) -> Self {
        Self { excess: percent.unwrap_or(10.0) / 100.0, any_ranks: percent.is_some() }
    }

    /// The sets of two or more ranks whose times on `backend` are compared.
    pub fn judged(&self, ranks: &[Rank], backend: Backend) -> Vec<Vec<usize>> {
        let is_judged = |&rank: &usize| self.any_ranks || backend.uses_gpu() && !ranks[rank].shares_gpu;
        let sets =
            like_ranks(ranks, backend).into_iter().map(|set| set.into_iter().filter(is_judged).collect::<Vec<_>>());
        sets.filter(|set| set.len() > 1).collect()
    }

    /// The excess that counts in cases of `workload`, if they are judged.
    pub fn excess_in(&self, workload: &str) -> Option<f64> {
        match workload {
            _ if self.any_ranks => Some(self.excess),
            "device" => Some(self.excess),
            "links" => Some(LINK_EXCESS),
            // The small cases of the other workloads time the host's CPU as much as the GPU.
            _ => None,
        }
    }

    /// The ranks that are slow in most repeats of an alone `case`, each with its time over its peers' median.
    pub fn slow_ranks(&self, ranks: &[Rank], case: &Case) -> BTreeMap<usize, f64> {
        let (mut slow, seconds) = (BTreeMap::new(), &case.rank_seconds);
        let Some(excess) = self.excess_in(case.workload()) else { return slow };
        for peers in self.judged(ranks, case.backend) {
            let Some(typical) = median_seconds(&peers, seconds).filter(|&typical| typical >= SHORTEST_JUDGED_SECONDS)
            else {
                continue;
            };
            let timed = peers.iter().filter_map(|&rank| Some((rank, (*seconds.get(rank)?)?)));
            slow.extend(
                timed
                    .filter(|(_, own)| own.low > (1.0 + excess) * typical)
                    .map(|(rank, own)| (rank, own.median / typical)),
            );
        }
        slow
    }
}

/// The median of the `peers`' own medians. Of two, it is the faster.
pub(crate) fn median_seconds(peers: &[usize], seconds: &[Option<Estimate>]) -> Option<f64> {
    let medians: Vec<f64> = peers.iter().filter_map(|&rank| Some((*seconds.get(rank)?)?.median)).collect();
    Some(Estimate::of(&medians)?.median)
}

/// The sets of ranks that run `backend` on the same model of processor, and as many of them.
pub fn like_ranks(ranks: &[Rank], backend: Backend) -> Vec<Vec<usize>> {
    let mut by_model = BTreeMap::<_, Vec<usize>>::new();
    for (number, rank) in ranks.iter().enumerate() {
        by_model.entry(rank.processor(backend)).or_default().push(number);
    }
    by_model.into_values().collect()
}

/// The ranks of each failure: every voter whose digest is not that of the majority. Without a majority
/// there is one failure, which accuses nobody.
pub fn dissenters<D: Ord>(votes: &[(usize, D)]) -> Vec<Vec<usize>> {
    let mut tally = BTreeMap::<&D, usize>::new();
    votes.iter().for_each(|(_, digest)| *tally.entry(digest).or_default() += 1);
    let Some((winner, _)) = tally.into_iter().find(|&(_, count)| 2 * count > votes.len()) else {
        return vec![Vec::new()];
    };
    votes.iter().filter(|(_, digest)| digest != winner).map(|&(voter, _)| vec![voter]).collect()
}

impl Rank {
    /// The model that computes `backend`, and how many GPUs or threads of it.
    pub fn processor(&self, backend: Backend) -> (&str, usize) {
        match self.gpus.first().filter(|_| backend.uses_gpu()) {
            Some(gpu) => (&gpu.name, self.gpus.len()),
            None => (&self.cpu, self.threads),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Gpu, Stage, Status};

    fn slow(margin: Option<f64>, gpus: &[(&str, bool, f64)]) -> Vec<usize> {
        let rank = |&(model, shares_gpu, _): &(&str, bool, f64)| {
            let gpu = Gpu { uuid: String::new(), name: model.into(), pci_address: String::new() };
            Rank { rank: 0, host: String::new(), cpu: String::new(), threads: 1, gpus: vec![gpu], shares_gpu }
        };
        let ranks: Vec<Rank> = gpus.iter().map(rank).collect();
        let rank_seconds = gpus.iter().map(|&(_, _, seconds)| Estimate::of(&[seconds])).collect();
        let case = Case::new("device/copy".into(), Backend::Cuda, Stage::Alone, String::new(), Status::Pass);
        SlowMargin::from_percent(margin).slow_ranks(&ranks, &Case { rank_seconds, ..case }).into_keys().collect()
    }

    #[test]
    fn a_gpu_is_held_only_against_its_own_model() {
        assert_eq!(slow(None, &[("a", false, 1.0), ("a", false, 1.2), ("a", false, 1.05), ("b", false, 9.0)]), [1]);
    }

    #[test]
    fn shared_gpus_are_judged_only_on_request() {
        let sharing = [("a", true, 1.0), ("a", true, 2.0)];
        assert_eq!((slow(None, &sharing), slow(Some(10.0), &sharing)), (vec![], vec![1]));
    }

    #[test]
    fn the_time_of_a_launch_accuses_nobody() {
        assert_eq!(slow(None, &[("a", false, 1e-5), ("a", false, 2e-5)]), [0usize; 0]);
    }

    #[test]
    fn only_a_majority_finds_dissenters() {
        assert_eq!(dissenters(&[(0, 7), (1, 8), (2, 7)]), [[1]]);
        assert_eq!(dissenters(&[(0, 7), (1, 8)]), [[0usize; 0]]);
    }
}
