//! The report as text for a terminal or a log. Its length does not grow with the rank count.

use std::collections::BTreeMap;
use std::io::{self, Write};

use comfy_table::{CellAlignment, Table, presets};

use crate::text::{self, duration, error_against_bound, listed, one_line, three_digits};
use crate::{Case, Gpu, HostStatus, Report, Stage};

const COLUMNS: [&str; 10] =
    ["case", "backend", "status", "median", "p90", "GB/s", "GFlop/s", "of ceiling", "vs vendor", "error / bound"];
const LEGEND: &str = "A ceiling is the best rate of a plain copy or product here; data in a cache can pass it.\n\
                      An error is the distance from the CPU's reference, and its bound is what rounding can explain.";
const FIRST_NUMERIC_COLUMN: usize = 3;
const MOST_SUSPECTS: usize = 16;

/// Writes the cases, the suspects and, last, the verdict line.
pub fn write(report: &Report, to: &mut dyn Write) -> io::Result<()> {
    if !report.label.is_empty() {
        writeln!(to, "{}\n", one_line(&report.label))?;
    }
    let cases = report.notable_cases();
    for alike in cases.chunk_by(|left, right| (&left.input, left.stage) == (&right.input, right.stage)) {
        write_cases(report, alike, to)?;
    }
    for ceiling in &report.ceilings {
        writeln!(to, "ceiling: {}", text::ceiling(ceiling))?;
    }
    if report.cases.iter().any(|case| !case.checks.is_empty()) {
        writeln!(to, "{LEGEND}")?;
    }
    report.gpu_remarks().into_iter().chain(report.baseline_line()).try_for_each(|line| writeln!(to, "{line}"))?;
    write_suspects(report, to)?;
    if report.hosts.len() > 1 {
        write_list("hosts passed", &report.hosts_that_are(HostStatus::Passed), to)?;
        write_hosts("hosts untested", HostStatus::Untested, report, to)?;
    }
    write_hosts("hosts to drain", HostStatus::Failed, report, to)?;
    writeln!(to, "{}", report.verdict_line())
}

fn write_list(title: &str, names: &[impl AsRef<str>], to: &mut dyn Write) -> io::Result<()> {
    if names.is_empty() { Ok(()) } else { writeln!(to, "{title}: {}", listed(names)) }
}

/// Where there are several hosts, each reason follows, with the hosts that share it.
fn write_hosts(title: &str, status: HostStatus, report: &Report, to: &mut dyn Write) -> io::Result<()> {
    let hosts = report.hosts_that_are(status);
    write_list(title, &hosts, to)?;
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for (host, reason) in hosts.into_iter().filter_map(|host| Some((host, report.reasons.get(host)?))) {
        by_reason.entry(reason).or_default().push(host);
    }
    let mut shown = by_reason.into_iter().take(MOST_SUSPECTS).filter(|_| report.hosts.len() > 1);
    shown.try_for_each(|(reason, hosts)| writeln!(to, "  {}: {}", listed(&hosts), one_line(reason)))
}

fn write_cases(report: &Report, cases: &[&Case], to: &mut dyn Write) -> io::Result<()> {
    let alone = if cases[0].stage == Stage::Alone { ", each rank alone" } else { "" };
    writeln!(to, "{}{alone}", one_line(&cases[0].input))?;
    let mut table = Table::new();
    let has_results = cases.iter().any(|case| case.value.is_some());
    table.load_style(presets::NOTHING).set_header(COLUMNS.into_iter().chain(has_results.then_some("result")));
    for case in cases {
        table.add_row(row(report, case).into_iter().chain(case.value.map(|value| value.to_string())));
        for (phase, &seconds) in &case.phase_seconds {
            table.add_row([format!("  {phase}"), String::new(), String::new(), duration(seconds)]);
        }
    }
    table
        .column_iter_mut()
        .skip(FIRST_NUMERIC_COLUMN)
        .for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    writeln!(to, "{}", table.trim_fmt())?;
    for case in cases {
        let counts = case.counts.iter().map(|(name, count)| format!("{name}: {count}"));
        let remarks: Vec<String> = case.reason.iter().chain(&case.note).cloned().chain(counts).collect();
        if !remarks.is_empty() {
            writeln!(to, " {} on {}: {}", one_line(&case.id), case.backend, one_line(&remarks.join("; ")))?;
        }
    }
    writeln!(to)
}

fn row(report: &Report, case: &Case) -> [String; COLUMNS.len()] {
    let cell = |value: Option<f64>, show: fn(f64) -> String| value.map(show).unwrap_or_default();
    let in_billions = |rate: f64| three_digits(rate / 1e9);
    [
        one_line(&case.id),
        case.backend.to_string(),
        case.status.to_string(),
        cell(case.median_seconds(), duration),
        cell(case.seconds.as_ref().map(|seconds| seconds.p90), duration),
        cell(case.bytes_per_second, in_billions),
        cell(case.flops_per_second, in_billions),
        cell(case.ceiling_share, text::share_of_ceiling),
        cell(report.speedup(case), |speedup| format!("{speedup:.2}×")),
        error_against_bound(case),
    ]
}

fn write_suspects(report: &Report, to: &mut dyn Write) -> io::Result<()> {
    for suspect in report.suspects.iter().take(MOST_SUSPECTS) {
        writeln!(to, "suspect: {}", one_line(&report.describe_ranks(&suspect.ranks)))?;
        let gpus = suspect.ranks.iter().filter_map(|&rank| report.ranks.get(rank)).flat_map(|rank| &rank.gpus);
        write_list("  in nvidia-smi", &Vec::from_iter(gpus.map(Gpu::title_with_serial)), to)?;
        writeln!(to, "  {}\n  replay: {}", one_line(&suspect.reason), one_line(&suspect.replay))?;
        let readings: Vec<String> = suspect.telemetry.iter().map(|(name, value)| format!("{name} {value}")).collect();
        write_list("  telemetry", &readings, to)?;
    }
    if report.suspects.len() > MOST_SUSPECTS {
        writeln!(to, "and {} more suspects, which --json lists", report.suspects.len() - MOST_SUSPECTS)?;
    }
    Ok(())
}
