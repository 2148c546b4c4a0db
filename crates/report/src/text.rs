//! Words and numbers as every format for people shows them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use serde::Serialize;

use crate::comparison::Coverage;
use crate::{Case, Ceiling, Limit, Rank, Report, Stage, Status, Verdict};

/// Three significant digits, or all before the point.
pub fn three_digits(value: f64) -> String {
    let decimals = [99.95, 9.995, 0.9995].iter().take_while(|&&limit| value < limit).count();
    if value == 0.0 { "0".into() } else { format!("{value:.decimals$}") }
}

pub(crate) fn duration(seconds: f64) -> String {
    match seconds {
        ..1e-3 => format!("{} µs", three_digits(seconds * 1e6)),
        ..1.0 => format!("{} ms", three_digits(seconds * 1e3)),
        _ => format!("{} s", three_digits(seconds)),
    }
}

/// A number with its noun.
pub fn counted(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

/// Control characters in a user's text would start new lines, drive the terminal or break XML.
pub fn one_line(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}'), " ")
}

pub(crate) fn ceiling(ceiling: &Ceiling) -> String {
    let (name, unit) = match ceiling.limit {
        Limit::Copy => ("copy", "GB/s"),
        Limit::Dgemm => ("DGEMM", "GFlop/s"),
    };
    format!("{} {name} {} {unit}", if ceiling.gpu { "GPU" } else { "CPU" }, three_digits(ceiling.per_second / 1e9))
}

/// Data in a cache can pass a ceiling many times over, which says nothing of the kernel.
pub(crate) fn share_of_ceiling(share: f64) -> String {
    match 100.0 * share {
        ..1.0 => "<1%".into(),
        100.0.. => "≥100%".into(),
        percent => format!("{percent:.0}%"),
    }
}

pub(crate) fn shortened(text: &str, most_letters: usize) -> String {
    text.char_indices().nth(most_letters).map_or(text.into(), |(end, _)| format!("{}…", &text[..end]))
}

/// Hosts as Slurm lists them, such as `gpu[01-04,07],login`. Past about `most_letters`, the rest is counted.
pub(crate) fn host_ranges(hosts: &[&str], most_letters: usize) -> String {
    let mut by_stem = BTreeMap::<_, Vec<(u64, &str)>>::new();
    for host in hosts {
        let (stem, digits) = host.split_at(host.trim_end_matches(|letter: char| letter.is_ascii_digit()).len());
        let (key, number) =
            digits.parse().map_or(((*host, 0), (0, "")), |number| ((stem, digits.len()), (number, digits)));
        by_stem.entry(key).or_default().push(number);
    }
    let (mut groups, mut letters, mut shown) = (Vec::new(), 0, 0);
    for ((stem, _), mut numbers) in by_stem {
        numbers.sort_unstable();
        let mut ranges = Vec::new();
        for run in numbers.chunk_by(|left, right| left.0.checked_add(1) == Some(right.0)) {
            if letters < most_letters {
                let range =
                    if let [first, .., last] = run { format!("{}-{}", first.1, last.1) } else { run[0].1.into() };
                letters += range.len() + 1 + if ranges.is_empty() { stem.len() } else { 0 };
                shown += run.len();
                ranges.push(range);
            }
        }
        match &ranges[..] {
            [] => {}
            [only] if !only.contains('-') => groups.push(format!("{stem}{only}")),
            _ => groups.push(format!("{stem}[{}]", ranges.join(","))),
        }
    }
    let more = if shown < hosts.len() { format!(" and {} more", hosts.len() - shown) } else { String::new() };
    groups.join(",") + &more
}

pub(crate) fn error_against_bound(case: &Case) -> String {
    match case.shown_check() {
        None => String::new(),
        Some(check) if check.error.0 == 0.0 => "exact".into(),
        Some(check) => format!("{:.1e} / {:.1e}", check.error.0, check.bound.0),
    }
}

/// Names for a line of text: all of a few, or the first of many.
pub fn listed(names: &[impl AsRef<str>]) -> String {
    const MOST: usize = 24;
    let shown: Vec<&str> = names.iter().take(MOST).map(AsRef::as_ref).collect();
    let more = if names.len() > MOST { format!(" and {} more", names.len() - MOST) } else { String::new() };
    one_line(&(shown.join(", ") + &more))
}

/// The `chosen` of `all` ranks: a rank with its host and GPUs, or a link with both ends.
pub fn describe_ranks(all: &[Rank], chosen: &[usize]) -> String {
    let describe = |&number: &usize| {
        let Some(rank) = all.get(number) else { return format!("rank {number}") };
        let gpus = rank.gpus.iter().map(|gpu| format!(", {} at {}", gpu.uuid, gpu.pci_address));
        format!("rank {number} ({}{})", rank.host, gpus.collect::<String>())
    };
    match chosen {
        [] => "unlocated".into(),
        [rank] => describe(rank),
        _ => format!("the link from {}", chosen.iter().map(describe).collect::<Vec<_>>().join(" to ")),
    }
}

impl Report {
    /// The cases that people want to see. A passing alone case is left out if its workload also ran together.
    pub(crate) fn notable_cases(&self) -> Vec<&Case> {
        let together: BTreeSet<&str> =
            self.cases.iter().filter(|case| case.stage == Stage::Together).map(|case| case.id.as_str()).collect();
        let is_repeat = |case: &Case| case.stage == Stage::Alone && together.contains(case.id.as_str());
        self.cases
            .iter()
            .filter(|case| !(is_repeat(case) && matches!(case.status, Status::Pass | Status::Unsupported)))
            .collect()
    }

    /// A line for the GPUs that no rank tested, and one for those whose speed says nothing, if there are such.
    pub(crate) fn gpu_remarks(&self) -> Vec<String> {
        let untested = self
            .untested_gpus
            .iter()
            .flat_map(|(host, gpus)| gpus.iter().map(move |gpu| format!("{} on {host}", gpu.title())));
        let busy = self.ranks.iter().flat_map(|rank| {
            rank.gpus.iter().filter(|gpu| gpu.busy).map(|gpu| format!("{} on {}", gpu.title(), rank.host))
        });
        let lists = [
            ("GPUs that no rank tested", Vec::from_iter(untested)),
            ("speed not judged, because another process uses", Vec::from_iter(BTreeSet::from_iter(busy))),
        ];
        lists
            .iter()
            .filter(|(_, names)| !names.is_empty())
            .map(|(title, names)| format!("{title}: {}", listed(names)))
            .collect()
    }

    /// How many times were held against `--baseline`, if that was given.
    pub(crate) fn baseline_line(&self) -> Option<String> {
        let mut compared = Coverage::default();
        self.cases.iter().flat_map(|case| &case.baseline).for_each(|case| compared.add(case));
        (compared.cases > 0).then(|| format!("against the baseline, {}", compared.line()))
    }

    /// See [`describe_ranks`].
    pub fn describe_ranks(&self, ranks: &[usize]) -> String {
        describe_ranks(&self.ranks, ranks)
    }

    /// The verdict and its cause, in one line.
    pub fn verdict_line(&self) -> String {
        let with_status = |status| self.cases.iter().filter(|case| case.status == status).count();
        let checked = counted(self.checked_cases().count(), "case");
        let culprits = match &self.suspects[..] {
            [] => "unlocated".into(),
            [suspect] => self.describe_ranks(&suspect.ranks),
            [first, others @ ..] => format!("{} and {} more", self.describe_ranks(&first.ranks), others.len()),
        };
        let ranks = counted(self.ranks.len(), "rank");
        let cause = match (self.verdict, self.gpu_count()) {
            (Verdict::Pass, 0) => format!("{checked} right on {ranks}; no GPU was tested"),
            (Verdict::Pass, gpus) => format!("{checked} right on {ranks} and {}", counted(gpus, "GPU")),
            (Verdict::Error, _) => self.error.clone().unwrap_or_default(),
            (Verdict::Slow, _) => format!("{} of {checked}; suspect: {culprits}", with_status(Status::Slow)),
            (Verdict::Unhealthy, _) => format!("{} of {checked}; suspect: {culprits}", with_status(Status::Unhealthy)),
            (Verdict::Wrong, _) => format!("{} of {checked}; suspect: {culprits}", with_status(Status::Wrong)),
        };
        one_line(&format!("{}: {cause}", self.verdict.to_string().to_uppercase()))
    }
}

/// Fills in a template. The `.html` or `.xml` of its name makes every value be escaped.
pub(crate) fn render(name: &str, template: &str, values: &impl Serialize, to: &mut dyn Write) -> io::Result<()> {
    let mut environment = minijinja::Environment::new();
    environment.set_syntax(
        minijinja::syntax::SyntaxConfig::builder()
            .trim_blocks(true)
            .lstrip_blocks(true)
            .build()
            .map_err(io::Error::other)?,
    );
    let text =
        environment.render_named_str(name, template, minijinja::value::Serde(values)).map_err(io::Error::other)?;
    writeln!(to, "{text}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_are_listed_as_slurm_does() {
        let hosts = ["gpu01", "gpu02", "gpu03", "gpu07", "login", "n9", "n10", "r1n2"];
        assert_eq!(host_ranges(&hosts, 100), "gpu[01-03,07],login,n9,n10,r1n2");
        assert_eq!(host_ranges(&hosts, 5), "gpu[01-03] and 5 more");
    }
}
