//! The report as JSON, from which every other format can be rendered again.

use std::io::{self, Write};

use crate::Report;

/// Writes `report`.
pub fn write(report: &Report, to: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *to, report)?;
    writeln!(to)
}
