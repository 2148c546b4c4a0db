//! The banner and the size line.

use serde::{Deserialize, Serialize};

use super::Flaw;
use super::chunks::Chunks;
use super::scanner::{Scanner, quote};
use crate::Csr;

const EXAMPLE: &str = "`%%MatrixMarket matrix coordinate real general`";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Symmetry {
    General,
    Symmetric,
    Skew,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Banner {
    /// Values in column-major order, as opposed to entries with their indices.
    pub is_array: bool,
    /// Entries without values, which stand for 1.
    pub is_pattern: bool,
    pub symmetry: Symmetry,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Header {
    pub banner: Banner,
    pub rows: usize,
    pub columns: usize,
    /// How many entry lines follow.
    pub entries: usize,
    pub size_line: usize,
}

impl Header {
    /// Reads up to the first entry.
    pub fn read(chunks: &mut Chunks) -> Result<Self, Flaw> {
        let (mut banner, mut text, mut line) = (None, Vec::new(), 0);
        loop {
            let more = chunks.next_into(&mut text)?;
            let mut scanner = Scanner::new(&text);
            while !scanner.rest.is_empty() {
                line += 1;
                let here = |cause| Flaw { line: Some(line), cause };
                match (scanner.at_line_end(), banner) {
                    (true, None) => banner = Banner::parse(scanner.next_line()).map_err(here)?,
                    (true, Some(_)) => drop(scanner.next_line()),
                    (false, None) => {
                        return Err(here(format!("a Matrix Market file starts with a banner such as {EXAMPLE}")));
                    }
                    (false, Some(banner)) => {
                        let header =
                            Self::parse_sizes(banner, &mut Scanner::new(scanner.next_line()), line).map_err(here)?;
                        chunks.unread(scanner.rest);
                        return Ok(header);
                    }
                }
            }
            if !more {
                let missing = if banner.is_some() { "size line" } else { "Matrix Market banner" };
                return Err(Flaw { line: Some(line.max(1)), cause: format!("the file ends before its {missing}") });
            }
        }
    }

    fn parse_sizes(banner: Banner, line: &mut Scanner, size_line: usize) -> Result<Self, String> {
        let mut dimension = |what: &str| match line.count(&format!("number of {what}"))? {
            count if count > Csr::LARGEST_DIMENSION => {
                Err(format!("the limit is {} {what}, and more are declared", Csr::LARGEST_DIMENSION))
            }
            count => Ok(count),
        };
        let (rows, columns) = (dimension("rows")?, dimension("columns")?);
        let entries = match banner.symmetry {
            _ if !banner.is_array => line.count("number of entries")?,
            Symmetry::General => rows * columns,
            Symmetry::Symmetric => rows * (rows + 1) / 2,
            Symmetry::Skew => rows * rows.saturating_sub(1) / 2,
        };
        if !line.at_line_end() {
            Err(format!("the size line has a surplus column, {}", quote(&line.word())))
        } else if banner.symmetry != Symmetry::General && rows != columns {
            Err(format!("a symmetric or skew-symmetric matrix is square, not {rows}×{columns}"))
        } else if entries > Csr::MOST_ENTRIES {
            Err(format!("the limit is {} entries, and more are declared", Csr::MOST_ENTRIES))
        } else {
            Ok(Self { banner, rows, columns, entries, size_line })
        }
    }
}

impl Banner {
    /// `None` if the line is some other comment, or blank.
    fn parse(line: &[u8]) -> Result<Option<Self>, String> {
        let line = String::from_utf8_lossy(line).to_lowercase();
        let words: Vec<&str> = line.trim_start_matches('%').split_whitespace().collect();
        let ["matrixmarket", words @ ..] = &words[..] else { return Ok(None) };
        let ["matrix", format, field, symmetry] = words else {
            return Err(format!("the banner must read like {EXAMPLE}"));
        };
        let is_array = match *format {
            "coordinate" => false,
            "array" => true,
            _ => return Err(format!("the format {} is neither coordinate nor array", quote(format))),
        };
        let is_pattern = match *field {
            "real" | "double" | "integer" | "unsigned-integer" => false,
            "pattern" => true,
            "complex" => {
                return Err("complex values are not supported: the field must be real, integer or pattern".into());
            }
            _ => return Err(format!("the field {} is not real, integer or pattern", quote(field))),
        };
        let symmetry = match *symmetry {
            "general" => Symmetry::General,
            "symmetric" | "hermitian" => Symmetry::Symmetric,
            "skew-symmetric" => Symmetry::Skew,
            _ => return Err(format!("the symmetry {} is not general, symmetric or skew-symmetric", quote(symmetry))),
        };
        if is_pattern && (is_array || symmetry == Symmetry::Skew) {
            return Err("a pattern has no values, so it can be neither an array nor skew-symmetric".into());
        }
        Ok(Some(Self { is_array, is_pattern, symmetry }))
    }
}
