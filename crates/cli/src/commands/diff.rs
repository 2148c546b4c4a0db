use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use rankproof_diff::Tolerance;
use rankproof_report::Verdict;

use crate::outputs::as_input;

#[derive(clap::Args)]
pub struct Diff {
    /// A file or folder
    #[arg(value_name = "A")]
    actual: PathBuf,
    /// What it is held against; --rtol is relative to this
    #[arg(value_name = "B")]
    expected: PathBuf,
    #[command(flatten)]
    tolerance: ToleranceFlags,
}

/// Without any, values must have the same bits.
#[derive(clap::Args)]
pub struct ToleranceFlags {
    /// Let a float be this many steps from the other
    #[arg(long, value_name = "N", default_value_t = 0)]
    ulps: u64,
    /// Let a value be off by --atol plus this share of the other, as in numpy
    #[arg(long, value_name = "X", default_value_t = 0.0, value_parser = distance)]
    rtol: f64,
    /// See --rtol
    #[arg(long, value_name = "X", default_value_t = 0.0, value_parser = distance)]
    atol: f64,
}

impl ToleranceFlags {
    pub fn tolerance(&self) -> Tolerance {
        Tolerance { ulps: self.ulps, rtol: self.rtol, atol: self.atol }
    }
}

fn distance(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && *number >= 0.0)
        .ok_or("expected a number such as 1e-9")
}

impl Diff {
    pub fn execute(&self) -> Result<u8> {
        let comparison =
            rankproof_diff::compare(as_input(&self.actual), as_input(&self.expected), self.tolerance.tolerance())?;
        let _ = writeln!(io::stdout(), "{comparison}");
        Ok(if comparison.is_same() { Verdict::Pass } else { Verdict::Wrong }.exit_status())
    }
}
