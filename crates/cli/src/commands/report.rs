use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use encoding_rs_io::DecodeReaderBytes;
use rankproof_report::peers::SlowMargin;
use rankproof_report::{Report, json, merge, table};

use crate::options::percent;
use crate::outputs::Outputs;

#[derive(clap::Args)]
pub struct Render {
    /// Reports that --json wrote
    #[arg(value_name = "RUN.json", required = true)]
    runs: Vec<PathBuf>,
    /// Name any rank that is this much slower than its peers in other runs [default: 10, for ranks with a GPU to themselves]
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    slow_margin: Option<f64>,
    #[command(flatten)]
    outputs: Outputs,
}

impl Render {
    /// The status of the merged verdict.
    pub fn execute(&self) -> Result<u8> {
        let runs = self.runs.iter().map(|path| read(path)).collect::<Result<Vec<_>>>()?;
        let merged = merge(&runs, SlowMargin::from_percent(self.slow_margin));
        self.outputs.write(&merged)?;
        let _ = table::write(&merged, &mut io::stdout().lock());
        Ok(merged.verdict.exit_status())
    }
}

/// A stored report. An error names the file.
pub fn read(path: &Path) -> Result<Report> {
    let report = || anyhow::Ok(json::read(&io::read_to_string(DecodeReaderBytes::new(File::open(path)?))?)?);
    report().with_context(|| path.display().to_string())
}
