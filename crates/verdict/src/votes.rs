//! Ranks that computed the same case alone must agree bit for bit, as far as that is promised.

use std::collections::BTreeMap;

use rankproof_report::{Case, Failure, Rank, Run, SameBits};

const CHECK: &str = "agreement of like devices";

/// Whether `failure` comes from a vote, and not from a rank's own check.
pub(crate) fn is_outvoted(failure: &Failure) -> bool {
    failure.check.starts_with(CHECK)
}

/// A failure for each rank whose digest is not that of the majority of its like, or one unlocated
/// failure where they have no majority.
pub(crate) fn failures(case: &Case, ranks: &[Rank], runs: &[Run]) -> Vec<Failure> {
    let mut electorates = BTreeMap::<_, BTreeMap<&str, Vec<usize>>>::new();
    for (digest, voters) in &case.rank_digests {
        for (&voter, rank) in voters.iter().filter_map(|voter| Some((voter, ranks.get(*voter)?))) {
            let run = runs.partition_point(|run| run.ranks.end <= voter);
            // cuBLAS and the others do not promise the same bits across versions.
            let model_and_versions = (rank.processor(case.backend), &rank.stack);
            let promised_among = match case.same_bits {
                SameBits::Never => continue,
                SameBits::Repeats => (Some(run), Some(model_and_versions)),
                SameBits::RankCounts => (None, Some(model_and_versions)),
                SameBits::Everywhere => (None, None),
            };
            let seed = runs.get(run).map(|run| run.seed);
            electorates.entry((seed, promised_among)).or_default().entry(digest).or_default().push(voter);
        }
    }
    electorates.into_values().flat_map(|by_digest| outvoted(by_digest.into_values().collect())).collect()
}

fn outvoted(mut parties: Vec<Vec<usize>>) -> Vec<Failure> {
    let voters: usize = parties.iter().map(Vec::len).sum();
    let majority = parties.extract_if(.., |party| 2 * party.len() > voters).next();
    let mut others = parties.concat();
    others.sort_unstable();
    match majority {
        Some(_) => others.into_iter().map(|rank| Failure::of_digest(vec![rank], CHECK)).collect(),
        None => vec![Failure { among: others, ..Failure::of_digest(Vec::new(), CHECK) }],
    }
}
