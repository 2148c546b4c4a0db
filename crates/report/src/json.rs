//! The report as JSON, from which every other format can be rendered again.

use std::io::{self, Write};

use serde::Deserialize;

use crate::{Report, SCHEMA};

/// Why a file holds no report that this build can read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// It ends early.
    #[error("the report is truncated: {0}")]
    Truncated(serde_json::Error),
    /// It is something else.
    #[error("this is not a rankproof report: {0}")]
    Invalid(serde_json::Error),
    /// A later release wrote it.
    #[error("the report has schema {0}, and this rankproof reads up to {SCHEMA}; upgrade it")]
    Newer(u32),
}

/// Writes `report`.
pub fn write(report: &Report, to: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer(&mut *to, report)?;
    writeln!(to)
}

/// Reads a report of this schema or an earlier one.
pub fn read(text: &str) -> Result<Report, ReadError> {
    #[derive(Deserialize)]
    struct Version {
        schema: u32,
    }
    let explain =
        |error: serde_json::Error| if error.is_eof() { ReadError::Truncated(error) } else { ReadError::Invalid(error) };
    let report = serde_json::from_str::<Report>(text);
    let schema = match &report {
        Ok(report) => report.schema,
        Err(_) => serde_json::from_str::<Version>(text).map_err(explain)?.schema,
    };
    if schema > SCHEMA { Err(ReadError::Newer(schema)) } else { report.map_err(explain) }
}

/// The JSON Schema of what [`write()`] writes.
pub fn schema() -> String {
    serde_json::to_string_pretty(&schemars::schema_for!(Report)).expect("a schema is plain data") + "\n"
}
