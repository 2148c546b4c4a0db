//! What changed between two runs, for a terminal, and as Markdown for a pull request.

use std::collections::BTreeMap;
use std::io::{self, Write};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Verdict;
use crate::text::{counted, one_line};

/// A fleet-wide slowdown has a change for every GPU and case, and a comment has a size limit.
const MOST_CHANGES: usize = 100;

/// A new run held against a base.
#[derive(Clone, Debug, PartialEq)]
pub struct Comparison {
    /// The worst of the changes, and of the two runs' own verdicts.
    pub verdict: Verdict,
    /// The parts of the stack that differ, with the base's version and the new one.
    pub stack: Vec<[String; 3]>,
    /// The changes, worst first.
    pub changes: Vec<Change>,
    /// How many of the base's cases were looked for, and how many of their times were judged.
    pub coverage: Coverage,
}

/// One case, held against the same case of a baseline.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CaseComparison {
    /// What differs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<CaseChange>,
    /// Why its time was not judged, on some ranks at least.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unjudged: Option<Unjudged>,
}

/// One difference in a case.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CaseChange {
    /// What it means for the run. A change that passes is only noted.
    pub verdict: Verdict,
    /// The ranks whose time has changed. Other changes have none.
    pub ranks: Vec<usize>,
    /// What has changed.
    pub what: String,
}

/// Why the time of a case was not judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
pub enum Unjudged {
    /// It is past the threshold, but noise between runs could explain that.
    #[strum(to_string = "past the threshold but within the noise, which more reports would narrow")]
    WithinNoise,
    /// The baseline has no time on this model of processor, or on this many.
    #[strum(to_string = "on other hardware or rank counts than the base")]
    OtherHardware,
    /// Another rank or process used the GPU.
    #[strum(to_string = "on a shared GPU")]
    SharedGpu,
    /// One side has one repeat of one run.
    #[strum(to_string = "timed only once")]
    OneSample,
    /// The GPU mostly waits for launches or for the host's data.
    #[strum(to_string = "mostly waiting for the host")]
    MeasuresHost,
    /// It takes under 200 µs on a GPU, or 1 ms on a CPU.
    #[strum(to_string = "too short")]
    TooShort,
    /// It is missing, or is a test with rules of its own for speed.
    #[strum(to_string = "without a time to compare")]
    NotTimed,
    /// Only bits were to be compared.
    #[strum(to_string = "left out by --bits-only")]
    BitsOnly,
}

/// How many cases were compared, and how many of them had a time that was not judged.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    /// All of them.
    pub cases: usize,
    /// By the reason.
    pub unjudged: BTreeMap<Unjudged, usize>,
}

impl Coverage {
    /// Counts one more case.
    pub fn add(&mut self, case: &CaseComparison) {
        self.cases += 1;
        case.unjudged.into_iter().for_each(|why| *self.unjudged.entry(why).or_default() += 1);
    }

    /// In words.
    pub fn line(&self) -> String {
        let judged = self.cases - self.unjudged.values().sum::<usize>();
        let reasons: Vec<String> = self.unjudged.iter().map(|(why, count)| format!("{count} {why}")).collect();
        let others = if reasons.is_empty() { String::new() } else { format!("; not judged: {}", reasons.join("; ")) };
        format!("the time was judged in {judged} of {}{others}", counted(self.cases, "case"))
    }
}

/// One difference.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    /// What it means for the comparison. A change that passes is only noted.
    pub verdict: Verdict,
    /// The case, or the run.
    pub subject: String,
    /// What happened to it.
    pub what: String,
}

impl Change {
    fn kind(&self) -> String {
        if self.verdict == Verdict::Pass { "note".into() } else { self.verdict.to_string() }
    }
}

impl Comparison {
    /// The verdict and its cause, in one line.
    pub fn verdict_line(&self) -> String {
        let count = self.changes.iter().filter(|change| change.verdict != Verdict::Pass).count();
        let cause = if count == 0 { "nothing got worse".into() } else { counted(count, "finding") };
        format!("{}: {cause} in {}", self.verdict.to_string().to_uppercase(), counted(self.coverage.cases, "case"))
    }

    fn write_remainder(&self, to: &mut dyn Write) -> io::Result<()> {
        match self.changes.len().saturating_sub(MOST_CHANGES) {
            0 => Ok(()),
            more => writeln!(to, "\nand {more} more, none of them worse"),
        }
    }

    /// Writes the stack's differences, the changes and, last, the verdict line.
    pub fn write_text(&self, to: &mut dyn Write) -> io::Result<()> {
        for [name, before, after] in &self.stack {
            writeln!(to, "{}", one_line(&format!("stack  {name}: {before} → {after}")))?;
        }
        for change in self.changes.iter().take(MOST_CHANGES) {
            writeln!(to, "{:5}  {}", change.kind(), one_line(&format!("{}: {}", change.subject, change.what)))?;
        }
        self.write_remainder(to)?;
        writeln!(to, "{}\n{}", self.coverage.line(), self.verdict_line())
    }

    /// Writes the same as GitHub-flavoured Markdown.
    pub fn write_markdown(&self, to: &mut dyn Write) -> io::Result<()> {
        writeln!(to, "### rankproof {}", self.verdict_line())?;
        let changes = self
            .changes
            .iter()
            .take(MOST_CHANGES)
            .map(|change| [change.kind(), change.subject.clone(), change.what.clone()]);
        write_table(["", "case", "change"], changes.collect(), to)?;
        self.write_remainder(to)?;
        writeln!(to, "\nAgainst the baseline, {}.", self.coverage.line())?;
        write_table(["stack", "base", "new"], self.stack.clone(), to)
    }
}

fn write_table(header: [&str; 3], rows: Vec<[String; 3]>, to: &mut dyn Write) -> io::Result<()> {
    if !rows.is_empty() {
        writeln!(to, "\n| {} |\n| --- | --- | --- |", header.join(" | "))?;
    }
    rows.into_iter().try_for_each(|row| writeln!(to, "| {} |", row.map(|cell| as_text(&cell)).join(" | ")))
}

/// A code span is the one place where GitHub neither formats, links nor mentions.
fn as_text(cell: &str) -> String {
    let longest_run = cell.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    format!("{fence} {} {fence}", one_line(cell).replace('|', r"\|"))
}
