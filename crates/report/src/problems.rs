//! What is wrong with each host that did not pass, and what an operator should do about it.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::hardware::{Part, Signal};
use crate::{Gpu, HostStatus, Report, Suspect};

/// One row for an operator.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Problem<'a> {
    /// Two for a link.
    pub hosts: Vec<&'a str>,
    pub status: HostStatus,
    /// None if no GPU is named.
    pub gpus: Vec<String>,
    pub reason: &'a str,
    pub advice: &'static str,
    pub suspect: Option<&'a Suspect>,
}

/// One for each suspect and for each other host that did not pass. Failed hosts come first.
pub(crate) fn of(report: &Report) -> Vec<Problem<'_>> {
    let mut problems: Vec<Problem> = report.suspects.iter().map(|suspect| of_suspect(report, suspect)).collect();
    let explained: BTreeSet<_> =
        problems.iter().flat_map(|problem| problem.hosts.iter().map(|&host| (host, problem.status))).collect();
    for (host, &status) in &report.hosts {
        let advice = match status {
            _ if explained.contains(&(host, status)) => continue,
            HostStatus::Passed => continue,
            HostStatus::Failed => "drain; test each GPU by itself",
            HostStatus::Untested if report.gaps.contains_key(host) => "test it again",
            HostStatus::Untested if report.hosts.len() == 1 => "do not drain",
            HostStatus::Untested => "do not drain; test it again by itself",
        };
        let reason = report.reasons.get(host).map_or("", String::as_str);
        problems.push(Problem { hosts: vec![host], status, gpus: Vec::new(), reason, advice, suspect: None });
    }
    problems.sort_by_key(|problem| std::cmp::Reverse(problem.status));
    problems
}

fn of_suspect<'a>(report: &'a Report, suspect: &'a Suspect) -> Problem<'a> {
    let ranks = suspect.ranks.iter().filter_map(|&rank| report.ranks.get(rank));
    let mut hosts: Vec<&str> = ranks.clone().map(|rank| &*rank.host).collect();
    hosts.dedup();
    let (status, advice) = match hosts.len() {
        1 => (HostStatus::Failed, advice(suspect.part.as_ref())),
        _ => (HostStatus::Untested, "do not drain; test each with a third host"),
    };
    let gpus = ranks.flat_map(|rank| &rank.gpus).map(Gpu::title_with_serial).collect();
    let reason = suspect.summary.as_ref().unwrap_or(&suspect.reason);
    Problem { hosts, status, gpus, reason, advice, suspect: Some(suspect) }
}

fn advice(part: Option<&Part>) -> &'static str {
    use Signal::*;
    match part {
        None => "drain; run the replay",
        Some(Part::Unit { .. } | Part::Memory { .. } | Part::Product { .. }) => {
            "drain; replace the GPU if the replay fails"
        }
        Some(Part::Path { .. }) => "drain; check the clocks, cooling and slot",
        Some(Part::Signal { signal }) => match signal {
            RowRemapFailed | SramThreshold => "drain; replace the GPU",
            UncorrectableEcc | CorrectedEcc | RowRemapPending | RecoveryAction | Xid => {
                "drain; reset the GPU and test again"
            }
            ThermalSlowdown | PowerBrake | HardwareSlowdown => "drain; check the cooling and power supply",
            PcieLanes | PcieGeneration | PcieReplays | NvlinkDown | NvlinkErrors => {
                "drain; reseat the GPU and test again"
            }
        },
    }
}
