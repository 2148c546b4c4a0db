//! Holds the times of ranks that did the same work against each other. It needs no baseline.

use std::collections::BTreeMap;

use rankproof_report::{Backend, Case, Rank, Speed, Stage, like_ranks, median_of_ranks};

/// Below this, a GPU case takes as long as its launch, which tells of the host and not of the GPU.
pub(crate) const SHORTEST_JUDGED_SECONDS: f64 = 200e-6;
const DEVICE_PERCENT: f64 = 10.0;
/// Healthy host links differ with the NUMA node, while one that lost lanes takes twice the time.
const HOST_LINK_PERCENT: f64 = 50.0;

/// The user's `--slow-margin`, in percent. It applies to all ranks and all alone cases. Without it, only
/// ranks that have a GPU to themselves are judged, in the cases that say what their time measures.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SlowMargin(pub Option<f64>);

impl SlowMargin {
    /// Whether the time of `rank` on `backend` tells of its hardware.
    pub fn judges(self, rank: &Rank, backend: Backend) -> bool {
        self.0.is_some() || backend.uses_gpu() && rank.has_gpus_to_itself()
    }

    /// By how many percent a rank may exceed the median of its like in an alone case, if that is judged.
    pub fn percent_in(self, speed: Option<Speed>) -> Option<f64> {
        self.0.or(speed.map(|speed| match speed {
            Speed::Device => DEVICE_PERCENT,
            Speed::HostLink => HOST_LINK_PERCENT,
        }))
    }

    /// The sets of two or more ranks whose times on `backend` are compared.
    pub fn peers(self, ranks: &[Rank], backend: Backend) -> Vec<Vec<usize>> {
        let mut sets = like_ranks(ranks, backend);
        sets.iter_mut().for_each(|set| set.retain(|&rank| self.judges(&ranks[rank], backend)));
        sets.retain(|set| set.len() > 1);
        sets
    }

    /// The ranks that are slow in most repeats of `case` and of each of their retests, each with its last
    /// time over its peers' median.
    pub fn slow_ranks(self, ranks: &[Rank], case: &Case) -> BTreeMap<usize, f64> {
        let mut slow = BTreeMap::new();
        let Some(percent) = self.percent_in(case.speed).filter(|_| case.stage == Stage::Alone) else { return slow };
        for peers in self.peers(ranks, case.backend) {
            let mut suspects: BTreeMap<usize, f64> = peers.iter().map(|&rank| (rank, 1.0)).collect();
            let mut latest = vec![None; ranks.len()];
            for seconds in std::iter::once(&case.rank_seconds).chain(&case.retest_seconds) {
                // In a merge, runs have different numbers of retests. A rank without one keeps its last time.
                latest.iter_mut().zip(seconds).for_each(|(latest, &seconds)| *latest = seconds.or(*latest));
                let typical = median_of_ranks(&peers, &latest).filter(|&typical| typical >= SHORTEST_JUDGED_SECONDS);
                suspects.retain(|&rank, ratio| {
                    latest[rank].zip(typical).is_some_and(|(own, typical)| {
                        *ratio = own.median / typical;
                        own.low > (1.0 + percent / 100.0) * typical
                    })
                });
            }
            slow.extend(suspects);
        }
        slow
    }
}
