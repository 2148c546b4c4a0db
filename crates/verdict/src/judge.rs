use std::collections::{BTreeMap, BTreeSet};

use rankproof_report::{Cause, Ending, HostStatus, Observation, Report, Suspect, Verdict};

use crate::findings::{self, Finding};
use crate::{SlowMargin, cases, endings, fabric, hardware, replay};

/// The exit status of bad usage, and of input that cannot be judged.
pub const BAD_INPUT_STATUS: u8 = 2;

/// Adds `observation` to a run's report. A case gets its status at once; the rest waits for [`judge`].
pub fn record(report: &mut Report, observation: Observation) {
    match observation {
        Observation::Ranks(ranks, untested_gpus) => {
            if let Some(first) = ranks.first() {
                report.stack = first.stack.clone();
                report.stack.insert("cpu".into(), first.cpu.clone());
            }
            (report.ranks, report.untested_gpus) = (ranks, untested_gpus);
        }
        Observation::Ceiling(ceiling) => report.ceilings.push(ceiling),
        Observation::Case(mut case) => {
            cases::judge(&mut case, &report.ranks, &report.all_runs(), SlowMargin(report.slow_margin));
            // A burn runs each case many times. The report keeps the first of the worst, or else the last.
            match report.cases.iter_mut().find(|earlier| earlier.key() == case.key()) {
                Some(earlier) if earlier.status.verdict() >= case.status.verdict().max(Some(Verdict::Slow)) => {}
                Some(earlier) => *earlier = *case,
                None => report.cases.push(*case),
            }
        }
        Observation::Ending(ending) => report.endings.push(ending),
        Observation::Finished => report.endings.retain(|ending| ending.cause != Cause::Unfinished),
    }
}

/// Draws the conclusions of `report` from its observations. Judging again changes nothing.
pub fn judge(report: &mut Report) {
    if report.endings.is_empty() && report.gaps.is_empty() && report.checked_cases().next().is_none() {
        report.endings.push(Ending::of_job(Cause::SetUp, "nothing was checked: no case is supported"));
    }
    let runs = report.all_runs();
    for case in &mut report.cases {
        cases::judge(case, &report.ranks, &runs, SlowMargin(report.slow_margin));
    }
    let mut findings = findings::in_cases(report);
    findings.extend(endings::findings(report, &runs));
    // The sort is stable, so each suspect and host is described by the first of its worst findings.
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.verdict));

    (report.hosts, report.reasons) = hosts(report, &findings);
    report.suspects = suspects(report, &findings);
    report.coverage = hardware::coverage(report, &runs);
    report.links = fabric::links(report);
    let of_case =
        || findings.iter().find(|finding| finding.verdict == Verdict::Error).map(|finding| finding.reason.clone());
    report.error = endings::summary(report, &runs).or_else(|| crate::gaps::summary(report)).or_else(of_case);
    let of_error = report.error.as_ref().map(|_| Verdict::Error);
    report.verdict = findings.first().map(|worst| worst.verdict).max(of_error).unwrap_or(Verdict::Pass);
}

/// The status with which the run of a judged report exits.
pub fn exit_status(report: &Report) -> u8 {
    let is_bad_input = report.verdict == Verdict::Error
        && report.suspects.is_empty()
        && report.endings.iter().any(|ending| ending.cause == Cause::BadInput);
    if is_bad_input { BAD_INPUT_STATUS } else { report.verdict.exit_status() }
}

fn hosts(report: &Report, findings: &[Finding]) -> (BTreeMap<String, HostStatus>, BTreeMap<String, String>) {
    let mut worst: BTreeMap<&str, (HostStatus, Option<String>)> =
        report.ranks.iter().map(|rank| (rank.host.as_str(), (HostStatus::Passed, None))).collect();
    let mut lower = |host, status, reason: &dyn Fn() -> String| {
        let known = worst.entry(host).or_insert((HostStatus::Passed, None));
        if status > known.0 {
            *known = (status, Some(reason()));
        }
    };
    for finding in findings {
        let hosts: BTreeSet<&str> = finding.ranks.iter().map(|&rank| report.ranks[rank].host.as_str()).collect();
        // A fault that lies somewhere among several hosts may leave any one of them healthy.
        let status = if finding.is_evidence() && hosts.len() == 1 { HostStatus::Failed } else { HostStatus::Untested };
        hosts.into_iter().for_each(|host| lower(host, status, &|| finding.host_reason(report)));
    }
    for (host, gap) in &report.gaps {
        lower(host, HostStatus::Untested, &|| gap.clone());
    }
    let statuses = worst.iter().map(|(&host, (status, _))| (host.into(), *status)).collect();
    (statuses, worst.into_iter().filter_map(|(host, (_, reason))| Some((host.into(), reason?))).collect())
}

fn suspects(report: &Report, findings: &[Finding]) -> Vec<Suspect> {
    let (mut accused, runs) = (BTreeSet::new(), report.all_runs());
    let located = findings.iter().filter(|finding| finding.is_located() && accused.insert(&finding.ranks));
    let suspect = |finding: &Finding| Suspect {
        ranks: finding.ranks.clone(),
        reason: finding.reason.clone(),
        summary: finding.on_gpu.as_ref().map(|on_gpu| on_gpu.summary.clone()),
        part: finding.on_gpu.as_ref().map(|on_gpu| on_gpu.part.clone()),
        replay: replay::command(report, &runs, finding),
        telemetry: finding.telemetry.clone(),
    };
    located.map(suspect).collect()
}
