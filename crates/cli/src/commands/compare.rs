use std::io;
use std::path::PathBuf;

use anyhow::Result;

use crate::options::GateFlags;
use crate::outputs::{self, Kind, Request};
use crate::stored;

#[derive(clap::Args)]
pub struct Compare {
    /// The report from before, and that from after
    #[arg(value_names = ["BASE.json", "NEW.json"], num_args = 2, action = clap::ArgAction::Set)]
    #[arg(required_unless_present_any = ["base", "new"], conflicts_with_all = ["base", "new"])]
    pair: Vec<PathBuf>,
    /// Several reports from before; more runs tell a smaller slowdown from noise
    #[arg(long, value_name = "A.json", num_args = 1.., requires = "new")]
    base: Vec<PathBuf>,
    /// Several reports from after
    #[arg(long, value_name = "B.json", num_args = 1.., requires = "base")]
    new: Vec<PathBuf>,
    #[command(flatten)]
    gate: GateFlags,
    /// Write the comparison as Markdown, for a pull request
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
}

impl Compare {
    /// The status of the comparison's verdict.
    pub fn execute(&self) -> Result<u8> {
        let markdown = self.markdown.as_deref().map(|path| Request { flag: "--markdown", path, kind: Kind::Markdown });
        let (base, new) = if self.pair.is_empty() { (&self.base[..], &self.new[..]) } else { self.pair.split_at(1) };
        let markdown = outputs::claim(markdown, &Vec::from_iter(base.iter().chain(new).map(PathBuf::as_path)))?;
        let comparison = self.gate.baseline(base)?.compare(stored::read_judged(new)?)?;
        markdown.iter().try_for_each(|file| file.replace_verdict(|to| comparison.write_markdown(to)))?;
        let _ = comparison.write_text(&mut io::stdout().lock());
        Ok(comparison.verdict.exit_status())
    }
}
