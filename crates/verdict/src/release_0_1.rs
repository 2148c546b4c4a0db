//! Reports of release 0.1.0, which stored some observations only as text or as conclusions.

use std::collections::BTreeMap;

use rankproof_report::{Cause, Ending, Report, Speed, Stage, Status};

/// Whether that release wrote `report`.
pub(crate) fn wrote(report: &Report) -> bool {
    report.elapsed_seconds.is_none()
}

/// Fills in the observations that today's reports have.
pub(crate) fn upgrade(report: &mut Report) {
    let Report { ranks, cases, stack, suspects, error, endings, .. } = report;
    let versions = stack.iter().filter(|&(name, _)| name != "cpu");
    let versions: BTreeMap<_, _> = versions.map(|(name, version)| (name.clone(), version.clone())).collect();
    ranks.iter_mut().for_each(|rank| rank.stack = versions.clone());
    for case in cases.iter_mut().filter(|case| case.stage == Stage::Alone) {
        case.speed = match case.workload() {
            "device" => Some(Speed::Device),
            "links" => Some(Speed::HostLink),
            _ => None,
        };
        // The digest is that of the first rank, and the run found that its like agree.
        if let (Some(digest), Some(first), Status::Pass | Status::Slow) = (&case.digest, ranks.first(), case.status) {
            let like_first = ranks.iter().filter(|rank| rank.processor(case.backend) == first.processor(case.backend));
            case.rank_digests = [(digest.clone(), like_first.map(|rank| rank.rank).collect())].into();
        }
    }
    if let Some(error) = error.as_ref().filter(|_| endings.is_empty()) {
        // A rank that hung, died or failed by itself was accused in words that start with its number.
        let lost = suspects.iter().filter_map(|suspect| {
            let &[rank] = &suspect.ranks[..] else { return None };
            let what = suspect.reason.strip_prefix(&format!("rank {rank} "))?;
            Some(Ending::of_rank(rank, Cause::Hardware, format!("a rank {what}"), None))
        });
        endings.extend(lost.chain([Ending::of_job(Cause::SetUp, error)]));
    }
    report.elapsed_seconds = Some(0);
}
