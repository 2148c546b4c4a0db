//! Words and numbers as every format for people shows them.

use std::collections::BTreeSet;
use std::io::{self, Write};

use serde::Serialize;

use crate::{Case, Ceiling, Limit, Rank, Report, Stage, Status, Verdict};

/// Three significant digits, or all before the point.
pub fn three_digits(value: f64) -> String {
    let decimals = [99.95, 9.995, 0.9995].iter().take_while(|&&limit| value < limit).count();
    format!("{value:.decimals$}")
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
