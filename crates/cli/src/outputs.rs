//! Where a report goes: its files, and the terminal.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rankproof_harness::BadInput;
use rankproof_report::{Report, Verdict, html, json, junit, prometheus, table, write_atomically};

type Render = fn(&Report, &mut dyn Write) -> io::Result<()>;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Reports")]
pub struct Outputs {
    /// Write the report as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write it as one self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write it as JUnit XML, for CI
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write it for the node exporter's textfile collector
    #[arg(long, value_name = "FILE")]
    prometheus: Option<PathBuf>,
}

impl Outputs {
    fn files(&self) -> impl Iterator<Item = (&Path, Render)> {
        let formats: [(_, Render); 4] = [
            (&self.json, json::write),
            (&self.html, html::write),
            (&self.junit, junit::write),
            (&self.prometheus, prometheus::write),
        ];
        formats.into_iter().filter_map(|(path, render)| Some((path.as_deref()?, render)))
    }

    /// A stream cannot take a report back, so it gets only the last.
    fn replaceable_files(&self) -> impl Iterator<Item = (&Path, Render)> {
        self.files().filter(|(path, _)| !is_stream(path))
    }

    /// Replaces the files before anything runs, so that an older pass cannot outlive a crash.
    pub fn begin(&self, report: &Report) -> Result<()> {
        write_all(report, self.replaceable_files()).map_err(|error| BadInput(format!("{error:#}")).into())
    }

    /// Adds the cases so far to the JSON. The other formats go on saying `error`, and can be made from it.
    pub fn update(&self, report: &Report) -> Result<()> {
        write_all(report, self.replaceable_files().filter(|&(path, _)| Some(path) == self.json.as_deref()))
    }

    /// Writes a concluded report to every file.
    pub fn write(&self, report: &Report) -> Result<()> {
        write_all(report, self.files())
    }

    /// Writes and prints the concluded report, and gives the exit status. If a file cannot be
    /// written, that is the verdict.
    pub fn finish(&self, report: &mut Report) -> u8 {
        if let (Err(error), None) = (self.write(report), &report.error) {
            report.conclude(Some(format!("{error:#}")));
            let _ = self.begin(report);
        }
        // The status and the files tell the verdict even if nobody reads these.
        if let Some(error) = &report.error {
            let _ = writeln!(io::stderr(), "error: {error}");
        }
        if report.verdict != Verdict::Error || !report.cases.is_empty() || !report.suspects.is_empty() {
            let _ = table::write(report, &mut io::stdout().lock());
        }
        report.verdict.exit_status()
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
