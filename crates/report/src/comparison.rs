//! What changed between two runs, for a terminal, and as Markdown for a pull request.

use std::io::{self, Write};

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
    /// How many of the base's cases were looked for.
    pub cases: usize,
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
        format!("{}: {cause} in {}", self.verdict.to_string().to_uppercase(), counted(self.cases, "case"))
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
        writeln!(to, "{}", self.verdict_line())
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
