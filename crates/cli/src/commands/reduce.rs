use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use rankproof_harness::BadInput;
use rankproof_ranks::launch;
use rankproof_reduce::Reduction;
use rankproof_reduce::cases::{self, Fields, Pass};
use rankproof_report::{Report, Stage, Status};

use super::{Computation, Job};
use crate::npy::NpyFile;
use crate::options::{Options, shape};
use crate::outputs;

#[derive(clap::Args)]
pub struct Reduce {
    /// The first column of --csv [default: the date and time]
    #[arg(value_name = "LABEL")]
    csv_label: Option<String>,
    /// Generate three fields on a grid of this shape
    #[arg(long, value_name = "AxBxC", default_value = "128x128x128", value_parser = shape)]
    grid: [usize; 3],
    /// One 3-D field, or the three components of a vector field, without ghost cells
    #[arg(long, value_name = "X.npy[,Y.npy,Z.npy]", value_delimiter = ',', conflicts_with = "grid")]
    input: Vec<PathBuf>,
    /// Append each reduction's 90th percentile on the first backend, in the columns of Astaroth's benchmark
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
}

impl Job for Reduce {
    fn options(&self) -> &Options {
        &self.options
    }

    fn prepare(&self) -> Result<Computation<'_>> {
        if let (Some(path), Some(0)) = (&self.csv, launch::launcher_rank()) {
            check_appendable(path)?;
        }
        let arrays =
            self.input.iter().map(|path| Ok(Box::new(NpyFile::open(path)?) as _)).collect::<Result<Vec<_>>>()?;
        let fields = if arrays.is_empty() { Fields::generated(self.grid) } else { Fields::given(arrays) }?;
        let workload = cases::Reduce::everything(fields);
        Ok(Box::new(move |suite| suite.run(&workload, Stage::Together)))
    }

    /// Enough for the hundred samples of any grid that fits a GPU.
    fn seconds_per_case(&self) -> f64 {
        10.0
    }

    fn finish(&self, report: &Report) -> Result<()> {
        let Some(path) = &self.csv else { return Ok(()) };
        let now = || humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let rows = csv_rows(&self.csv_label.clone().unwrap_or_else(now), report)?;
        // One write keeps the rows of jobs that end together apart.
        let appended = File::options().append(true).create(true).open(path).and_then(|mut file| file.write_all(&rows));
        appended.with_context(|| format!("cannot write {}", path.display()))
    }
}

fn check_appendable(path: &Path) -> Result<()> {
    if !path.is_file() {
        return outputs::check_writable(path);
    }
    let opened = File::options().append(true).open(path);
    opened.map(drop).map_err(|error| BadInput(format!("cannot write {}: {error}", path.display())).into())
}

/// `"LABEL","Scalar RMS_EXP", RANKS, MILLISECONDS` for each reduction that the first backend got right.
fn csv_rows(label: &str, report: &Report) -> Result<Vec<u8>> {
    // A spreadsheet would run such a label as a formula.
    let guard = if label.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    let mut rows = Vec::new();
    for reduction in Reduction::ALL {
        let id = Pass::One(reduction).to_string();
        let right = report.cases.iter().find(|case| case.id == id).filter(|case| case.status != Status::Wrong);
        let Some(seconds) = right.and_then(|case| case.seconds.as_ref()) else { continue };
        let field = if reduction.components() == 1 { "Scalar" } else { "Vector" };
        let name = format!("{field} {}", reduction.kind().to_string().to_uppercase().replace('-', "_"));
        // The original quotes its two texts, and puts a space before each number.
        csv::WriterBuilder::new()
            .quote_style(csv::QuoteStyle::Always)
            .terminator(csv::Terminator::Any(b','))
            .from_writer(&mut rows)
            .write_record([format!("{guard}{label}"), name])?;
        writeln!(rows, " {}, {:.6}", report.ranks.len(), 1e3 * seconds.p90)?;
    }
    Ok(rows)
}
