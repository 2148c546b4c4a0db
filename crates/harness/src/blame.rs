//! From what each rank saw to where a wrong result began.

use rankproof_report::peers::{dissenters, like_ranks};
use rankproof_report::{Failure, Rank};

use crate::examination::Findings;
use crate::{Backend, SameBits};

/// The failures at the earliest step that is wrong on any rank. Later ones may only follow from them.
pub(crate) fn together(findings: &[Findings]) -> Vec<Failure> {
    let failures = || findings.iter().filter_map(|findings| findings.failure.as_ref());
    let earliest = failures().map(|(moment, _)| moment).min();
    let mut origins: Vec<Failure> =
        failures().filter(|(moment, _)| Some(moment) == earliest).map(|(_, failure)| failure.clone()).collect();
    origins.dedup_by(|later, earlier| later.ranks == earlier.ranks);
    origins
}

/// Each rank's own failure, or else the ranks whose bits differ from those of most like devices.
pub(crate) fn alone(findings: &[Findings], ranks: &[Rank], backend: Backend, same_bits: SameBits) -> Vec<Failure> {
    let own = findings.iter().enumerate().filter_map(|(rank, findings)| {
        findings.failure.as_ref().map(|(_, failure)| Failure { ranks: vec![rank], ..failure.clone() })
    });
    let own: Vec<Failure> = own.collect();
    if !own.is_empty() || same_bits == SameBits::Never {
        return own;
    }
    let outliers = |peers: Vec<usize>| {
        let votes: Vec<_> = peers.into_iter().map(|rank| (rank, findings[rank].digest)).collect();
        dissenters(&votes)
    };
    let accused = like_ranks(ranks, backend).into_iter().flat_map(outliers);
    accused.map(|ranks| Failure::of_digest(ranks, "agreement of like devices")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn accused(digests_and_cpus: &[(u64, &str)]) -> Vec<Vec<usize>> {
        let (findings, ranks): (Vec<_>, Vec<_>) = digests_and_cpus
            .iter()
            .enumerate()
            .map(|(rank, &(digest, cpu))| {
                let place =
                    Rank { rank, host: "n01".into(), cpu: cpu.into(), threads: 1, gpus: Vec::new(), shares_gpu: false };
                (Findings { digest, ..Findings::default() }, place)
            })
            .unzip();
        alone(&findings, &ranks, Backend::Cpu, SameBits::Repeats).into_iter().map(|failure| failure.ranks).collect()
    }

    #[test]
    fn the_odd_one_among_like_devices_is_named() {
        assert_eq!(accused(&[(7, "a"), (8, "a"), (7, "a"), (9, "b")]), [[1]]);
    }

    #[test]
    fn two_that_disagree_accuse_nobody() {
        assert_eq!(accused(&[(7, "a"), (8, "a")]), [[0usize; 0]]);
    }
}
