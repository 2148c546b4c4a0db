use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytes;

/// So much of a file tells its kind.
const START_BYTES: u64 = 4096;

/// What an output holds. It displays as that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Kind {
    #[strum(to_string = "a rankproof report in JSON")]
    Json,
    #[strum(to_string = "a rankproof report in HTML")]
    Html,
    #[strum(to_string = "a JUnit report")]
    Junit,
    #[strum(to_string = "a file of rankproof's metrics")]
    Prometheus,
    #[strum(to_string = "a drain list")]
    DrainList,
    #[strum(to_string = "a rankproof comparison in Markdown")]
    Markdown,
    #[strum(to_string = "a .npy array")]
    Array,
    #[strum(to_string = "a CSV table")]
    Csv,
}

impl Kind {
    /// Whether the file at `path` is absent, empty or of this kind.
    pub fn fits(self, path: &Path) -> bool {
        let mut start = Vec::new();
        match File::open(path).and_then(|file| DecodeReaderBytes::new(file).take(START_BYTES).read_to_end(&mut start)) {
            Ok(_) => self.starts(String::from_utf8_lossy(&start).trim_start_matches('\u{feff}').trim_start(), path),
            Err(_) => path.metadata().is_ok_and(|file| file.len() == 0) || !path.exists(),
        }
    }

    fn starts(self, text: &str, path: &Path) -> bool {
        let first_line = text.lines().next().unwrap_or_default();
        match self {
            _ if text.is_empty() => true,
            // Another tool may have laid a report out anew.
            Self::Json => {
                text.starts_with(r#"{"schema":1,"verdict":"#)
                    || text.starts_with('{') && crate::stored::read(path).is_ok()
            }
            Self::Html => text.starts_with("<!DOCTYPE html>") && text.contains("<title>rankproof"),
            Self::Junit => text.starts_with("<?xml") && text.contains("<testsuite"),
            Self::Prometheus => text.starts_with("# HELP rankproof_"),
            Self::DrainList => first_line.matches('\t').count() == 1 && !text.contains('\0'),
            Self::Markdown => text.starts_with("### rankproof"),
            Self::Array => text.starts_with("\u{fffd}NUMPY"),
            Self::Csv => {
                first_line.contains([',', ';'])
                    && !text.starts_with(['{', '<', '%', '#', '\u{fffd}'])
                    && !text.contains('\0')
            }
        }
    }
}
