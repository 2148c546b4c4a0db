//! Cuts a large job into groups that each compute a fixed case, so that every rank has work.

use rankproof_ranks::Partition;

/// The fixed cases have work for this many ranks.
const LARGEST_GROUP: usize = 8;

/// The ranks of each group, in rising order. The groups start half a group into the job, so that on
/// hosts of eight ranks each has links both within a host and between hosts.
pub(crate) fn of_job(ranks: usize) -> Vec<Vec<usize>> {
    let groups = Partition::even(ranks, ranks.div_ceil(LARGEST_GROUP));
    let members = |places: std::ops::Range<usize>| {
        let mut members: Vec<usize> = places.map(|place| (place + LARGEST_GROUP / 2) % ranks).collect();
        members.sort_unstable();
        members
    };
    groups.ranges().map(members).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rank_is_in_one_group_of_four_to_eight() {
        assert_eq!(of_job(3), [[0, 1, 2]]);
        assert_eq!(of_job(16)[1], [0, 1, 2, 3, 12, 13, 14, 15]);
        for ranks in [9, 12, 19, 512, 4095] {
            let groups = of_job(ranks);
            assert!(groups.iter().all(|group| (4..=8).contains(&group.len())));
            let mut all = groups.concat();
            all.sort_unstable();
            assert!(all.into_iter().eq(0..ranks));
        }
    }
}
