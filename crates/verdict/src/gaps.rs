//! Hosts whose report is missing, stale or incomplete. Without this, they would pass a merge.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rankproof_report::text::counted;
use rankproof_report::{Report, Verdict};

/// Without `max_age`, a report is stale if it is this much older than the newest of the merge.
const USUAL_SPREAD: Duration = Duration::from_hours(24);

/// What a merge requires of its reports.
#[derive(Clone, Debug, Default)]
pub struct Expectations {
    /// The hosts that must have a report. A name without a domain matches any domain.
    pub hosts: Vec<String>,
    /// How old a report may be at the time `now`.
    pub max_age: Option<Duration>,
    /// Seconds since 1970.
    pub now: u64,
    /// In place of the runs' own `--slow-margin`.
    pub slow_margin: Option<f64>,
}

pub(crate) fn last_update(report: &Report) -> u64 {
    report.started.saturating_add(report.elapsed_seconds.unwrap_or(0))
}

/// The fresh reports, and the gap of each host that has none that is fresh and complete.
pub(crate) fn sort_out(reports: Vec<Report>, expected: &Expectations) -> (Vec<Report>, BTreeMap<String, String>) {
    // One host's clock may be far ahead, which must not make all other reports stale.
    let newest = reports.iter().map(last_update).filter(|&time| time <= expected.now).max().unwrap_or(0);
    let oldest_allowed = match expected.max_age {
        Some(age) => expected.now.saturating_sub(age.as_secs()),
        None => newest.saturating_sub(USUAL_SPREAD.as_secs()),
    };
    let (fresh, mut stale): (Vec<_>, Vec<_>) =
        reports.into_iter().partition(|report| last_update(report) >= oldest_allowed);
    stale.sort_by_key(last_update);

    let tested: BTreeSet<&str> = fresh.iter().flat_map(|report| &report.ranks).map(|rank| rank.host.as_str()).collect();
    let mut gaps = BTreeMap::new();
    for report in &stale {
        let gap = format!(
            "its report is {} old{}",
            age(expected.now.saturating_sub(last_update(report))),
            if report.verdict == Verdict::Pass { String::new() } else { format!(", and said {}", report.verdict) }
        );
        gaps.extend(report.hosts.keys().map(|host| (host.clone(), gap.clone())));
    }
    gaps.retain(|host, _| !tested.contains(host.as_str()));
    // The gap of an earlier merge stays, unless that merge has no ranks of the host and another report has.
    for report in &fresh {
        let is_filled = |host: &str| tested.contains(host) && report.ranks.iter().all(|rank| rank.host != host);
        gaps.extend(report.gaps.clone().into_iter().filter(|(host, _)| !is_filled(host)));
    }
    gaps.extend(incomplete(&fresh));

    let known = || tested.iter().copied().chain(gaps.keys().map(String::as_str));
    let known: BTreeSet<&str> = known().chain(known().map(without_domain)).collect();
    let is_known = |host: &&String| {
        known.contains(host.as_str())
            || tested.contains(without_domain(host))
            || gaps.contains_key(without_domain(host))
    };
    let absent: Vec<String> = expected.hosts.iter().filter(|host| !is_known(host)).cloned().collect();
    gaps.extend(absent.into_iter().map(|host| (host, "it wrote no report".into())));
    (fresh, gaps)
}

fn without_domain(host: &str) -> &str {
    host.split_once('.').map_or(host, |(name, _)| name)
}

fn age(seconds: u64) -> String {
    const HOUR: u64 = 3600;
    let (unit, name) = match seconds {
        ..120 => (1, "second"),
        120..7200 => (60, "minute"),
        _ if seconds < 48 * HOUR => (HOUR, "hour"),
        _ => (24 * HOUR, "day"),
    };
    counted((seconds / unit) as usize, name)
}

/// The hosts that finished without cases that at least half of such hosts ran. Sizes may differ.
fn incomplete(reports: &[Report]) -> Vec<(String, String)> {
    let mut by_host = BTreeMap::<&str, (BTreeSet<_>, bool)>::new();
    let mut run_by_one_rank = BTreeSet::new();
    for report in reports.iter().filter(|report| report.endings.is_empty()) {
        let kinds = report.cases.iter().map(|case| ((case.id.as_str(), case.backend, case.stage), case.rank_count));
        run_by_one_rank.extend(kinds.clone().filter(|&(_, ranks)| ranks == 1).map(|(kind, _)| kind));
        for host in report.ranks.iter().map(|rank| rank.host.as_str()).collect::<BTreeSet<_>>() {
            let (cases, had_other_ranks) = by_host.entry(host).or_default();
            cases.extend(kinds.clone().map(|(kind, _)| kind));
            *had_other_ranks |= report.ranks.len() > 1;
        }
    }
    let mut hosts_of_case = BTreeMap::<_, usize>::new();
    by_host.values().flat_map(|(cases, _)| cases).for_each(|case| *hosts_of_case.entry(case).or_default() += 1);
    hosts_of_case.retain(|_, hosts| 2 * *hosts >= by_host.len());

    let gap = |(&host, (cases, had_other_ranks)): (&&str, &(BTreeSet<_>, bool))| {
        // A host with one rank has no link between ranks to test.
        let usual: Vec<_> =
            hosts_of_case.keys().filter(|case| *had_other_ranks || run_by_one_rank.contains(**case)).collect();
        let lacking: Vec<_> = usual.iter().filter(|case| !cases.contains(***case)).collect();
        let (id, backend, _) = lacking.first()?;
        let (lacking, usual) = (lacking.len(), usual.len());
        Some((
            host.into(),
            format!("it lacks {lacking} of the {usual} cases that other hosts ran, such as {id} on {backend}"),
        ))
    };
    by_host.iter().filter_map(gap).collect()
}

/// The report's `error`, if it has gaps.
pub(crate) fn summary(report: &Report) -> Option<String> {
    let (host, gap) = report.gaps.first_key_value()?;
    Some(match report.gaps.len() {
        1 => format!("{host} is untested: {gap}"),
        hosts => format!("{hosts} hosts are untested; the first is {host}: {gap}"),
    })
}
