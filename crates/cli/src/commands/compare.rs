use std::io;
use std::path::PathBuf;

use anyhow::Result;

use crate::options::percent;
use crate::outputs::{self, Kind, Request, as_input};
use crate::stored;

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
        let markdown = self.markdown.as_deref().map(|path| Request { flag: "--markdown", path, kind: Kind::Markdown });
        let markdown = outputs::claim(markdown, &[&self.base, &self.new])?;
        let (base, new) = (stored::read(as_input(&self.base))?, stored::read(as_input(&self.new))?);
        let [base, new] = [base, new].map(|report| rankproof_verdict::merge(vec![report], &Default::default()));
        let comparison = rankproof_verdict::compare(&base, &new, self.threshold / 100.0)?;
        markdown.iter().try_for_each(|file| file.replace_verdict(|to| comparison.write_markdown(to)))?;
        let _ = comparison.write_text(&mut io::stdout().lock());
        Ok(comparison.verdict.exit_status())
    }
}
