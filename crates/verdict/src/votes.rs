//! Ranks, or groups of ranks, that each computed the same case must agree bit for bit, as far as that is promised.

use std::collections::BTreeMap;

use rankproof_report::{Case, Failure, Rank, Run, SameBits, Stage};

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
    electorates.into_values().flat_map(|by_digest| outvoted(by_digest.into_values().collect(), case)).collect()
}

fn outvoted(mut parties: Vec<Vec<usize>>, case: &Case) -> Vec<Failure> {
    let voters: usize = parties.iter().map(Vec::len).sum();
    // Groups differ in size, and the larger of two is no majority.
    let is_majority =
        |party: &mut Vec<usize>| 2 * party.len() > voters && (party.len() > case.rank_count || party.len() == voters);
    let majority = parties.extract_if(.., is_majority).next();
    let among = |ranks| Failure { among: ranks, ..Failure::of_digest(Vec::new(), CHECK) };
    // A group's digest does not tell which of its ranks changed it.
    if majority.is_some() && case.stage == Stage::Together {
        return parties.into_iter().map(among).collect();
    }
    let mut others = parties.concat();
    others.sort_unstable();
    match majority {
        Some(_) => others.into_iter().map(|rank| Failure::of_digest(vec![rank], CHECK)).collect(),
        None => vec![among(others)],
    }
}
