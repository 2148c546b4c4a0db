//! The report as one self-contained page, with the verdict first.

mod chart;
mod link_map;
mod spread;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use serde::Serialize;

use crate::problems::{self, Problem};
use crate::text::{self, duration, error_against_bound, host_ranges, render};
use crate::{Backend, Case, HostStatus, Report, Stage, Status, like_ranks, median_of_ranks};

/// More ranks than this share the columns of the heat map, each of which shows its worst.
const MOST_COLUMNS: usize = 64;
const MOST_PROBLEMS: usize = 600;
/// The times over the median of like ranks at which a cell gets darker.
const SHADES: [f64; 4] = [1.05, 1.1, 1.25, 1.5];

#[derive(Serialize)]
struct Page<'a> {
    label: &'a str,
    verdict: String,
    verdict_line: String,
    command: &'a str,
    hosts: Vec<(HostStatus, usize, String)>,
    problems: Vec<Problem<'a>>,
    more_problems: usize,
    remarks: Vec<String>,
    models: Vec<spread::Model>,
    stress: Option<chart::Charts>,
    history: Option<chart::Charts>,
    ranks_per_column: usize,
    /// The first rank of each column.
    columns: Vec<usize>,
    heat: Vec<HeatRow>,
    link_map: Vec<link_map::Row>,
    inputs: Vec<(String, Vec<CaseRow<'a>>)>,
    ceilings: Vec<String>,
    stack: &'a BTreeMap<String, String>,
}

#[derive(Serialize)]
struct HeatRow {
    title: String,
    input: String,
    cells: Vec<Cell>,
}

#[derive(Clone, Serialize)]
struct Cell {
    class: String,
    tip: String,
}

#[derive(Serialize)]
struct CaseRow<'a> {
    id: &'a str,
    backend: Backend,
    status: Status,
    reason: Option<&'a String>,
    median: String,
    /// Of the ceiling, the bound and the vendor's speed.
    bars: [Option<Bar>; 3],
}

#[derive(Serialize)]
struct Bar {
    percent: u32,
    text: String,
    is_bad: bool,
}

impl Bar {
    fn new(fraction: f64, text: String, is_bad: bool) -> Self {
        Self { percent: (100.0 * fraction.clamp(0.0, 1.0)).round() as u32, text, is_bad }
    }
}

/// Writes `report`.
pub fn write(report: &Report, to: &mut dyn Write) -> io::Result<()> {
    let ranks_per_column = report.ranks.len().div_ceil(MOST_COLUMNS).max(1);
    let peers = BTreeMap::from(Backend::ALL.map(|backend| (backend, like_ranks(&report.ranks, backend))));
    let cases = report.notable_cases();
    let timed = cases.iter().filter(|case| case.rank_seconds.len() > 1);
    let hosts = [HostStatus::Failed, HostStatus::Untested, HostStatus::Passed]
        .map(|status| (status, report.hosts_that_are(status)));
    let input_of =
        |case: &Case| format!("{}{}", case.input, if case.stage == Stage::Alone { ", each rank alone" } else { "" });
    let by_input = cases.chunk_by(|left, right| input_of(left) == input_of(right));
    let (mut problems, gpus) = (problems::of(report), report.tested_gpus());
    let more_problems = problems.drain(problems.len().min(MOST_PROBLEMS)..).count();
    let page = Page {
        label: &report.label,
        verdict: report.verdict.to_string(),
        verdict_line: report.verdict_line(),
        command: &report.command,
        hosts: hosts
            .into_iter()
            .filter(|(_, hosts)| !hosts.is_empty())
            .map(|(status, hosts)| (status, hosts.len(), host_ranges(&hosts, usize::MAX)))
            .collect(),
        problems,
        more_problems,
        remarks: report.gpu_remarks().into_iter().chain(report.baseline_line()).collect(),
        models: spread::of(gpus.values()),
        stress: chart::of_stress(report, &gpus),
        history: chart::of_history(report, &gpus),
        ranks_per_column,
        columns: (0..report.ranks.len()).step_by(ranks_per_column).collect(),
        heat: timed.map(|case| heat_row(report, case, &peers[&case.backend], ranks_per_column)).collect(),
        link_map: link_map::rows(report),
        inputs: by_input
            .map(|cases| (input_of(cases[0]), cases.iter().map(|case| case_row(report, case)).collect()))
            .collect(),
        ceilings: report.ceilings.iter().map(text::ceiling).collect(),
        stack: &report.stack,
    };
    render("report.html", include_str!("../templates/report.html"), &page, to)
}

fn heat_row(report: &Report, case: &Case, peers: &[Vec<usize>], ranks_per_column: usize) -> HeatRow {
    let mut ratios = vec![None; report.ranks.len()];
    for set in peers {
        let typical = median_of_ranks(set, &case.rank_seconds);
        for &rank in set {
            ratios[rank] = case.rank_seconds.get(rank).and_then(|own| Some((*own)?.median / typical?));
        }
    }
    let wrong: BTreeSet<usize> = case.failures.iter().flat_map(|failure| failure.ranks.iter().copied()).collect();
    let slow: BTreeSet<usize> = case.slow_ranks.iter().copied().collect();
    let cell = |first: usize| {
        let timed = (first..report.ranks.len()).take(ranks_per_column).filter_map(|rank| Some((rank, ratios[rank]?)));
        let badness = |&(rank, ratio): &(usize, f64)| (wrong.contains(&rank), slow.contains(&rank), ratio.to_bits());
        let Some((rank, ratio)) = timed.max_by_key(badness) else {
            return Cell { class: "absent".into(), tip: "not run".into() };
        };
        let class = match (wrong.contains(&rank), slow.contains(&rank)) {
            (true, _) => "wrong".into(),
            (_, true) => "slow".into(),
            _ => format!("shade{}", SHADES.iter().filter(|&&shade| ratio > shade).count()),
        };
        Cell { class, tip: format!("rank {rank} on {}: {ratio:.2}×", report.ranks[rank].host) }
    };
    HeatRow {
        title: case.title(),
        input: case.input.clone(),
        cells: (0..report.ranks.len()).step_by(ranks_per_column).map(cell).collect(),
    }
}

fn case_row<'a>(report: &Report, case: &'a Case) -> CaseRow<'a> {
    /// A full bar of speed.
    const TIMES_THE_VENDOR: f64 = 4.0;
    let ceiling = case.ceiling_share.map(|share| Bar::new(share, text::share_of_ceiling(share), false));
    let error = case
        .shown_check()
        .map(|check| Bar::new(check.share_of_bound(), error_against_bound(case), check.share_of_bound() > 1.0));
    let speed =
        report.speedup(case).map(|speedup| Bar::new(speedup / TIMES_THE_VENDOR, format!("{speedup:.2}×"), false));
    CaseRow {
        id: &case.id,
        backend: case.backend,
        status: case.status,
        reason: case.reason.as_ref().or(case.note.as_ref()),
        median: case.median_seconds().map(duration).unwrap_or_default(),
        bars: [ceiling, error, speed],
    }
}
