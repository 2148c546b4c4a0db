//! Where a report goes: its files, and the terminal.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rankproof_harness::BadInput;
use rankproof_report::{Report, Verdict, json, table, write_atomically};

type Render = fn(&Report, &mut dyn Write) -> io::Result<()>;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Reports")]
pub struct Outputs {
    /// Write the report as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

impl Outputs {
    fn files(&self) -> impl Iterator<Item = (&Path, Render)> {
        let formats: [(_, Render); 1] = [(&self.json, json::write)];
        formats.into_iter().filter_map(|(path, render)| Some((path.as_deref()?, render)))
    }

    /// Replaces the files before anything runs, so that an older pass cannot outlive a crash.
    pub fn begin(&self, report: &Report) -> Result<()> {
        self.update(report).map_err(|error| BadInput(format!("{error:#}")).into())
    }

    /// Writes an unfinished report. A stream cannot take it back, so it gets only the last.
    pub fn update(&self, report: &Report) -> Result<()> {
        write_all(report, self.files().filter(|(path, _)| !is_stream(path)))
    }

    /// Writes and prints the concluded report. If a file cannot be written, that is its verdict.
    pub fn finish(&self, report: &mut Report) {
        if let (Err(error), None) = (write_all(report, self.files()), &report.error) {
            report.conclude(Some(format!("{error:#}")));
            let _ = self.update(report);
        }
        // The status and the files tell the verdict even if nobody reads these.
        if let Some(error) = &report.error {
            let _ = writeln!(io::stderr(), "error: {error}");
        }
        if report.verdict != Verdict::Error || !report.cases.is_empty() || !report.suspects.is_empty() {
            let _ = table::write(report, &mut io::stdout().lock());
        }
    }
}

/// Tries every file, so that one bad path leaves no stale report in another.
fn write_all<'a>(report: &Report, files: impl Iterator<Item = (&'a Path, Render)>) -> Result<()> {
    let write = |(path, render): (&Path, Render)| {
        write_atomically(path, |file| render(report, file)).with_context(|| format!("cannot write {}", path.display()))
    };
    files.map(write).collect::<Vec<_>>().into_iter().collect()
}

fn is_stream(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

/// Fails if `path` could not be written later. An existing file stays as it is.
pub fn check_writable(path: &Path) -> Result<()> {
    if is_stream(path) {
        return Ok(());
    }
    match write_atomically(path, |_| Err(io::ErrorKind::Interrupted.into())) {
        Err(error) if error.kind() != io::ErrorKind::Interrupted => {
            Err(BadInput(format!("cannot write {}: {error}", path.display())).into())
        }
        _ => Ok(()),
    }
}
