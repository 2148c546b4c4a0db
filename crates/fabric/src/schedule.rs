//! Which pairs of ranks are measured, and which of them at the same time.

use std::collections::{BTreeSet, HashSet};

use rankproof_report::fabric::{PairTest, Purpose};
use rankproof_report::{Rank, ranks_by_host};
use rankproof_verdict::fabric::pairs::retests;

/// Pairs without a rank in common, each with why it is measured.
pub type Round = Vec<([usize; 2], Purpose)>;

/// Gives each rank two partners on other hosts and two on its own, as far as there are such. That is the least
/// that shows which end of a bad pair is at fault, and takes four to six rounds in a job of any size.
pub fn rings(ranks: &[Rank]) -> Vec<[usize; 2]> {
    let hosts = ranks_by_host(ranks);
    let next = |place: usize, among: usize| (place + 1) % among;
    let between = (0..hosts.len()).filter(|_| hosts.len() > 1).flat_map(|host| {
        // Ranks in the same place have adapters on the same rail. Of two hosts, the way back must differ.
        let (one, other, shift) = (&hosts[host], &hosts[next(host, hosts.len())], usize::from(hosts.len() == 2) * host);
        (0..one.len().max(other.len())).map(move |place| [one[place % one.len()], other[(place + shift) % other.len()]])
    });
    let within =
        hosts.iter().flat_map(|host| (0..host.len()).map(|place| [host[place], host[next(place, host.len())]]));
    let mut seen = BTreeSet::new();
    between
        .chain(within)
        .filter(|&[one, other]| one != other && seen.insert([one.min(other), one.max(other)]))
        .collect()
}

/// Every pair of ranks on one host that have different GPUs.
pub fn gpus_of_each_host(ranks: &[Rank]) -> Vec<[usize; 2]> {
    let gpu = |rank: usize| ranks[rank].gpus.first().map(|gpu| &gpu.uuid);
    let on_host = |mut host: Vec<usize>| {
        let mut seen = BTreeSet::new();
        host.retain(|&rank| seen.insert(gpu(rank)));
        let with_later = |(place, &one): (usize, &usize)| host[place + 1..].iter().map(move |&other| [one, other]);
        host.iter().enumerate().flat_map(with_later).collect::<Vec<_>>()
    };
    ranks_by_host(ranks).into_iter().flat_map(on_host).collect()
}

/// Has `measure` run `pairs` round by round, and then the retests that their results call for.
pub fn survey<E>(
    ranks: &[Rank],
    pairs: Vec<[usize; 2]>,
    mut measure: impl FnMut(&Round) -> Result<Vec<PairTest>, E>,
) -> Result<Vec<PairTest>, E> {
    let mut tests = Vec::new();
    let mut rounds = in_rounds(pairs.into_iter().map(|pair| (pair, Purpose::Survey)).collect(), |rank| rank);
    // A retest that cannot be measured would be asked for again and again.
    const MOST_PASSES: usize = 4;
    for _ in 0..MOST_PASSES {
        for round in &rounds {
            tests.extend(measure(round)?);
        }
        // The ranks of a host may share an adapter, so a retest has the host to itself.
        rounds = in_rounds(retests(&tests, ranks), |rank| &ranks[rank].host);
    }
    Ok(tests)
}

/// Puts each pair into the first round in which nothing else needs what its ranks do.
fn in_rounds<T: Eq + std::hash::Hash>(pairs: Round, needs: impl Fn(usize) -> T) -> Vec<Round> {
    let mut rounds = Vec::<(HashSet<T>, Round)>::new();
    for (pair, purpose) in pairs {
        let needed = pair.map(&needs);
        let (taken, round) = match rounds.iter().position(|(taken, _)| !needed.iter().any(|need| taken.contains(need)))
        {
            Some(free) => &mut rounds[free],
            None => rounds.push_mut(Default::default()),
        };
        taken.extend(needed);
        round.push((pair, purpose));
    }
    rounds.into_iter().map(|(_, round)| round).collect()
}
