//! Splits the ranks of a failing collective until single ones are left.

use std::collections::{BTreeSet, VecDeque};

/// Each attempt makes a communicator, which takes a second or more. One rank of 4,096 is found in 24.
const MOST_ATTEMPTS: usize = 64;
/// If both halves and all quarters fail, the cause is one that the ranks share.
const MOST_ATTEMPTS_WITHOUT_A_PASS: usize = 6;

/// Tries the collective on parts of the ranks, which have failed together. `host_of` has each rank's host,
/// and `fails` gets the ranks in rising order. The verdict is drawn from those attempts.
///
/// In a job of several hosts, every attempt spans hosts, so that a pass clears the ranks' adapters too. Once
/// some ranks have passed, one of them joins each part, so that a single rank can be tried.
pub fn search<E>(host_of: &[usize], mut fails: impl FnMut(&[usize]) -> Result<bool, E>) -> Result<(), E> {
    let (mut good, mut tried) = (BTreeSet::<usize>::new(), BTreeSet::new());
    let mut failing = VecDeque::from([Vec::from_iter(0..host_of.len())]);
    while let Some(mut ranks) = failing.pop_front() {
        ranks.retain(|rank| !good.contains(rank));
        let parts = if good.is_empty() { parts_without_helper(&ranks, host_of) } else { halves(&ranks).into() };
        for part in parts.into_iter().filter(|part| !part.is_empty()) {
            if tried.len() >= if good.is_empty() { MOST_ATTEMPTS_WITHOUT_A_PASS } else { MOST_ATTEMPTS } {
                return Ok(());
            }
            let helpers = good.iter().filter(|rank| !part.contains(rank));
            let helper = helpers.min_by_key(|&&rank| host_of[rank] == host_of[part[0]]);
            let mut members: Vec<usize> = part.iter().chain(helper).copied().collect();
            members.sort_unstable();
            if tried.insert(members.clone()) {
                if fails(&members)? { failing.push_back(part) } else { good.extend(part) }
            }
        }
    }
    Ok(())
}

/// A single item is in both.
fn halves<T: Clone>(items: &[T]) -> [Vec<T>; 2] {
    [
        items[..items.len().div_ceil(2)].into(),
        items[items.len().div_ceil(2).min(items.len().saturating_sub(1))..].into(),
    ]
}

/// Smaller sets that have at least two ranks each, and two hosts if `ranks` have.
fn parts_without_helper(ranks: &[usize], host_of: &[usize]) -> Vec<Vec<usize>> {
    let mut by_host = ranks.to_vec();
    by_host.sort_by_key(|&rank| host_of[rank]);
    let hosts: Vec<&[usize]> = by_host.chunk_by(|&left, &right| host_of[left] == host_of[right]).collect();
    let units = if hosts.len() == 1 { ranks.chunks(1).collect() } else { hosts };
    match units[..] {
        _ if ranks.len() <= 2 => Vec::new(),
        [one, other] => halves(one).into_iter().zip(halves(other)).map(|(one, other)| [one, other].concat()).collect(),
        [one, two, three] => vec![[one, two].concat(), [two, three].concat(), [one, three].concat()],
        _ => halves(&units).map(|half| half.concat()).into(),
    }
}
