//! The report in at most 25 lines, for any number of GPUs.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use comfy_table::{Table, presets};

use crate::problems::{self, Problem};
use crate::text::{counted, host_ranges, listed, one_line, shortened, three_digits};
use crate::{Backend, Case, HostStatus, Report, Status, Verdict};

const MOST_LINES: usize = 25;
/// Longer texts are cut. The table and the JSON have them whole.
const LONGEST_TEXT: usize = 150;
const LONGEST_HOSTS: usize = 40;
/// As `--only` names them.
const FAMILIES: [&str; 12] = [
    "memory",
    "units",
    "speed",
    "stress",
    "health",
    "links",
    "nccl",
    "sparse",
    "reduce",
    "triples",
    "transform",
    "poisson",
];
/// A case with more operations than this for each byte is described by its operations.
const INTENSITY: f64 = 4.0;

/// Writes what ran where, a line for each family of tests, what was not tested, the problems and, last, the
/// verdict line.
pub fn write(report: &Report, to: &mut dyn Write) -> io::Result<()> {
    let mut lines = vec![heading(report)];
    let mut by_family = BTreeMap::<_, Vec<&Case>>::new();
    report.checked_cases().for_each(|case| by_family.entry(family(case)).or_default().push(case));
    let mut families = Vec::from_iter(by_family);
    families.sort_by_key(|(name, _)| FAMILIES.iter().position(|known| known == name));
    lines.extend(families.iter().take(FAMILIES.len()).map(|(name, cases)| family_line(name, cases)));
    lines.extend(not_tested(report));
    lines.extend(report.baseline_line());

    let mut last = Vec::new();
    if let Some(first) = report.suspects.first() {
        last.push(format!("replay{}: {}", if report.suspects.len() > 1 { " of the first" } else { "" }, first.replay));
    }
    let failed = report.hosts_that_are(HostStatus::Failed);
    last.extend((!failed.is_empty()).then(|| format!("hosts to drain: {}", host_ranges(&failed, LONGEST_TEXT))));
    last.push(report.verdict_line());
    lines.extend(problem_table(report, MOST_LINES - lines.len() - last.len()));
    lines.iter().chain(&last).try_for_each(|line| writeln!(to, "{}", one_line(line).trim_end()))
}

fn heading(report: &Report) -> String {
    let mut models = BTreeMap::<&str, usize>::new();
    report.tested_gpus().values().for_each(|tested| *models.entry(&tested.gpu.name).or_default() += 1);
    let mut parts: Vec<String> = models.iter().map(|(model, count)| format!("{count} × {model}")).collect();
    parts.extend(parts.is_empty().then(|| counted(report.ranks.len(), "rank")));
    parts.extend(report.stack.get("driver").map(|version| format!("driver {version}")));
    let label = if report.label.is_empty() { String::new() } else { format!(" ({})", report.label) };
    let hosts = host_ranges(&Vec::from_iter(report.hosts.keys().map(String::as_str)), LONGEST_HOSTS);
    shortened(&format!("rankproof on {hosts}{label}: {}", parts.join(", ")), LONGEST_TEXT)
}

fn family(case: &Case) -> &str {
    match case.workload() {
        "device" => "speed",
        "burn" => "stress",
        workload => workload,
    }
}

fn family_line(name: &str, cases: &[&Case]) -> String {
    let worst = cases.iter().filter_map(|case| case.status.verdict()).max().unwrap_or(Verdict::Pass);
    let mut parts = Vec::new();
    if cases.iter().any(|case| !case.gpus.is_empty()) {
        parts.extend((name == "health" && worst == Verdict::Pass).then(|| "no signal to drain on".into()));
        let notes = cases.iter().filter(|case| !case.gpus.is_empty()).filter_map(|case| case.note.as_deref());
        // Notes on several GPUs start alike, which is said once.
        let start = notes.clone().next().and_then(|note| note.split_inclusive(": ").next()).unwrap_or_default();
        let shorter =
            |(place, note): (usize, &str)| note.strip_prefix(start).filter(|_| place > 0).unwrap_or(note).into();
        parts.extend(notes.enumerate().map(shorter));
    } else {
        let all = counted(cases.len(), "case");
        parts.push(match cases.iter().filter(|case| case.status == worst.into()).count() {
            _ if worst == Verdict::Pass => all,
            bad => format!("{bad} of {all}"),
        });
        let of_fabric = cases.iter().filter(|case| case.fabric.is_some());
        let mut notes = of_fabric.filter_map(|case| Some(format!("{}: {}", operation(case), case.note.as_ref()?)));
        parts.extend(notes.next().or_else(|| best_rate(cases)).or_else(|| cases[0].note.clone()));
    }
    shortened(&format!("  {name:10} {worst:9} {}", parts.join("; "), worst = worst.to_string()), LONGEST_TEXT)
}

fn operation(case: &Case) -> &str {
    case.id.split_once('/').map_or(&case.id, |(_, operation)| operation)
}

/// Of our own kernels, where they ran.
fn best_rate(cases: &[&Case]) -> Option<String> {
    let rate = |case: &Case| match case.flops as f64 > INTENSITY * case.bytes as f64 {
        true => Some((case.flops_per_second?, "GFlop/s")),
        false => Some((case.bytes_per_second?, "GB/s")),
    };
    let rates = cases.iter().filter_map(|&case| Some((case, rate(case)?)));
    let (case, (rate, unit)) =
        rates.max_by_key(|(case, (rate, _))| (case.backend != Backend::Vendor, rate.to_bits()))?;
    Some(format!("{} at {} {unit}", operation(case), three_digits(rate / 1e9)))
}

fn not_tested(report: &Report) -> Vec<String> {
    let listed_families: BTreeSet<&str> = report.cases.iter().map(family).collect();
    let is_suite = listed_families.iter().any(|name| FAMILIES.contains(name));
    let absent = FAMILIES.into_iter().filter(|name| is_suite && !listed_families.contains(name));
    let mut parts = Vec::from_iter(Some(listed(&Vec::from_iter(absent))).filter(|names| !names.is_empty()));
    // A sparse format that does not fit its matrix leaves no hardware untested.
    let lacking = report
        .cases
        .iter()
        .filter(|case| case.status == Status::Unsupported && ["links", "nccl"].contains(&family(case)));
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    lacking.for_each(|case| by_reason.entry(case.reason.as_deref().unwrap_or_default()).or_default().push(case));
    let describe = |(reason, cases): (&str, Vec<&Case>)| {
        format!("{} ({reason})", if cases.len() > 1 { family(cases[0]) } else { &cases[0].id })
    };
    parts.extend(by_reason.into_iter().map(describe));
    let of_tests = (!parts.is_empty()).then(|| format!("not tested: {}", parts.join("; ")));
    of_tests.into_iter().chain(report.gpu_remarks().iter().map(|line| shortened(line, LONGEST_TEXT))).collect()
}

/// Problems that differ only in their numbers share a row, which shows the first.
fn problem_table(report: &Report, most_lines: usize) -> Vec<String> {
    // One host's error is the verdict line.
    let is_news = |problem: &Problem| {
        report.hosts.len() > 1 || problem.status == HostStatus::Failed || report.verdict != Verdict::Error
    };
    let (mut places, mut folded) = (BTreeMap::new(), Vec::<Vec<Problem>>::new());
    for problem in problems::of(report).into_iter().filter(is_news) {
        let words = problem.reason.split(' ').filter(|word| !word.contains(|letter: char| letter.is_ascii_digit()));
        let place = *places.entry((problem.advice, Vec::from_iter(words))).or_insert(folded.len());
        folded.resize_with(folded.len().max(place + 1), Vec::new);
        folded[place].push(problem);
    }
    if folded.is_empty() {
        return Vec::new();
    }
    let shown = if folded.len() < most_lines { folded.len() } else { most_lines - 2 };
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(["host", "GPU", "reason", "what to do"]);
    table.add_rows(folded[..shown].iter().map(|alike| row(alike).map(|cell| one_line(&cell))));
    let more = (shown < folded.len())
        .then(|| format!(" and {}, which --html shows", counted(folded.len() - shown, "more kind")));
    table.lines().chain(more).collect()
}

fn row(alike: &[Problem]) -> [String; 4] {
    let hosts: BTreeSet<&str> = alike.iter().flat_map(|problem| problem.hosts.iter().copied()).collect();
    let gpus = match &Vec::from_iter(alike.iter().flat_map(|problem| &problem.gpus))[..] {
        [] => String::new(),
        [only] => only.to_string(),
        several => counted(several.len(), "GPU"),
    };
    let others = if alike.iter().all(|problem| problem.reason == alike[0].reason) { "" } else { ", and the like" };
    let reason = shortened(alike[0].reason, LONGEST_TEXT) + others;
    [host_ranges(&Vec::from_iter(hosts), LONGEST_HOSTS), gpus, reason, alike[0].advice.into()]
}
