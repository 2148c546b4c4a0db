//! Reports of the same hosts from different days.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rankproof_report::Report;
use rankproof_report::figures::History;

use crate::gaps::last_update;

/// Runs that are closer than this are parts of one test, and all of them count.
const LEAST_PAUSE: Duration = Duration::from_hours(12);

/// The figures of each GPU in each of `reports`, if they are from different days.
pub(crate) fn of(reports: &[Report]) -> History {
    let mut history = History::new();
    for report in reports {
        for (uuid, runs) in &report.history {
            history.entry(uuid.clone()).or_default().extend(runs.clone());
        }
        // A merge has the time of its oldest run, and its own history has the true ones.
        let is_new = |uuid: &str| !report.history.contains_key(uuid);
        for (uuid, tested) in report.tested_gpus().into_iter().filter(|(uuid, _)| is_new(uuid)) {
            history.entry(uuid.into()).or_default().entry(report.started).or_default().extend(tested.figures);
        }
    }
    history.retain(|_, runs| {
        let span = runs.keys().next_back().zip(runs.keys().next()).map_or(0, |(last, first)| last - first);
        span >= LEAST_PAUSE.as_secs() && runs.values().any(|figures| !figures.is_empty())
    });
    history
}

/// Leaves out each report whose hosts have all finished the same cases on a later day, with as many GPUs.
/// A later run of fewer cases, or on other inputs, must not hide a failure.
pub(crate) fn drop_superseded(reports: &mut Vec<Report>, now: u64) {
    let outline = |report: &Report| {
        let mut gpus = BTreeMap::<String, BTreeSet<String>>::new();
        for rank in &report.ranks {
            gpus.entry(rank.host.clone()).or_default().extend(rank.gpus.iter().map(|gpu| gpu.uuid.clone()));
        }
        (last_update(report), report.endings.is_empty(), gpus)
    };
    let outlines: Vec<_> = reports.iter().map(outline).collect();
    let mut finished = BTreeMap::<&str, Vec<usize>>::new();
    for (place, (_, _, gpus)) in
        outlines.iter().enumerate().filter(|(_, (time, is_finished, _))| *is_finished && *time <= now)
    {
        gpus.keys().for_each(|host| finished.entry(host).or_default().push(place));
    }
    let kinds = |place: usize| BTreeSet::from_iter(reports[place].checked_cases().map(|case| case.key()));
    let is_superseded = |place: usize| {
        let (time, _, gpus) = &outlines[place];
        gpus.iter().all(|(host, own)| {
            finished.get(host.as_str()).into_iter().flatten().any(|&other| {
                let (later, _, others) = &outlines[other];
                later.saturating_sub(*time) >= LEAST_PAUSE.as_secs()
                    && others[host].len() >= own.len()
                    && kinds(other).is_superset(&kinds(place))
            })
        }) && !gpus.is_empty()
    };
    let mut superseded = Vec::from_iter((0..reports.len()).map(is_superseded)).into_iter();
    reports.retain(|_| superseded.next() == Some(false));
}
