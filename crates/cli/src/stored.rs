//! Reading stored reports.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use encoding_rs_io::DecodeReaderBytes;
use rankproof_report::{Report, json};
use rankproof_unpack::Input;

use crate::outputs::as_input;

/// The report in a file, which may be compressed or a pipe. An error names the file.
pub fn read(path: &Path) -> Result<Report> {
    let report =
        || anyhow::Ok(json::read(&io::read_to_string(DecodeReaderBytes::new(Input::open(path)?.read("json")?))?)?);
    report().with_context(|| path.display().to_string())
}

/// The report in each file, judged by today's rules.
pub fn read_judged(paths: &[PathBuf]) -> Result<Vec<Report>> {
    paths.iter().map(|path| Ok(rankproof_verdict::merge(vec![read(as_input(path))?], &Default::default()))).collect()
}
