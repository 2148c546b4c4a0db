use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use rankproof_harness::Plan;
use rankproof_reduce::Reduction;
use rankproof_reduce::cases::{self, Fields, Pass};
use rankproof_report::{Report, Stage, Status};

use crate::job::{Files, Job};
use crate::npy::NpyFile;
use crate::options::{Options, shape};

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

    fn plan(&self) -> Result<Plan<'static>> {
        let arrays =
            self.input.iter().map(|path| Ok(Box::new(NpyFile::open(path)?) as _)).collect::<Result<Vec<_>>>()?;
        let fields = if arrays.is_empty() { Fields::generated(self.grid) } else { Fields::given(arrays) }?;
        let workload = cases::Reduce::everything(fields);
        Ok(self.options.plan().then(Stage::Together, workload))
    }

    fn files(&mut self) -> Files<'_> {
        Files { inputs: self.input.iter_mut().collect(), csv: self.csv.as_deref(), ..Files::default() }
    }

    fn check_arguments(&self) -> Result<()> {
        let Some(label) = &self.csv_label else { return Ok(()) };
        let is_file = Path::new(label).is_file() || [".npy", ".npz"].iter().any(|ending| label.ends_with(ending));
        ensure!(
            !is_file,
            "{label} would be the label of --csv, and not be read; name fields as --input X.npy[,Y.npy,Z.npy]"
        );
        ensure!(self.csv.is_some(), "the label {label} is for --csv; to name the run in its reports, use --label");
        Ok(())
    }

    /// Enough for the hundred samples of any grid that fits a GPU.
    fn time_per_case(&self) -> Duration {
        Duration::from_secs(10)
    }

    fn csv_rows(&self, report: &Report) -> Result<Vec<u8>> {
        let now = || humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        csv_rows(&self.csv_label.clone().unwrap_or_else(now), report)
    }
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
