use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result};
use rankproof_report::comparison::Comparison;
use rankproof_report::write_atomically;

use super::report::read;
use crate::options::percent;

#[derive(clap::Args)]
pub struct Compare {
    /// The report from before
    #[arg(value_name = "BASE.json")]
    base: PathBuf,
    /// The report from after
    #[arg(value_name = "NEW.json")]
    new: PathBuf,
    /// How much slower a case may get
    #[arg(long, value_name = "PERCENT", default_value = "10", value_parser = percent)]
    threshold: f64,
    /// Write the comparison as Markdown, for a pull request
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
}

impl Compare {
    /// The status of the comparison's verdict.
    pub fn execute(&self) -> Result<u8> {
        let comparison = Comparison::new(&read(&self.base)?, &read(&self.new)?, self.threshold / 100.0)?;
        if let Some(path) = &self.markdown {
            write_atomically(path, |file| comparison.write_markdown(file))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        let _ = comparison.write_text(&mut io::stdout().lock());
        Ok(comparison.verdict.exit_status())
    }
}
