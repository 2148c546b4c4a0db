//! The file's text, in chunks that end where a line does.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::Flaw;

/// A thread's share of a chunk stays in its cache. No line may be longer.
const BYTES_PER_THREAD: usize = 1 << 20;
const MOST_THREADS: usize = 32;

pub(super) struct Chunks {
    text: Box<dyn Read>,
    chunk_bytes: usize,
    /// Read, but not yet handed out.
    pending: Vec<u8>,
}

fn unreadable(cause: impl ToString) -> Flaw {
    Flaw { line: None, cause: cause.to_string() }
}

impl Chunks {
    pub fn open(path: &Path, threads: usize) -> Result<Self, Flaw> {
        let file = File::open(path).map_err(unreadable)?;
        let gzipped = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"));
        let bytes: Box<dyn Read> = if gzipped { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        Ok(Self {
            text: Box::new(text),
            chunk_bytes: BYTES_PER_THREAD * threads.min(MOST_THREADS),
            pending: Vec::new(),
        })
    }

    /// Replaces `chunk` by the next one, and says whether the file may go on.
    pub fn next_into(&mut self, chunk: &mut Vec<u8>) -> Result<bool, Flaw> {
        chunk.clear();
        chunk.append(&mut self.pending);
        chunk.reserve(self.chunk_bytes);
        let read = self.text.by_ref().take(self.chunk_bytes as u64).read_to_end(chunk).map_err(unreadable)?;
        if read < self.chunk_bytes {
            return Ok(false);
        }
        let end =
            last_line_end(chunk).ok_or_else(|| unreadable("a line is longer than 1 MiB; is this a text file?"))?;
        self.pending.extend(chunk.drain(end..));
        Ok(true)
    }

    /// Puts back the unused end of the last chunk.
    pub fn unread(&mut self, rest: &[u8]) {
        self.pending.splice(..0, rest.iter().copied());
    }
}

/// A carriage return at the very end may be half of a line end.
fn last_line_end(text: &[u8]) -> Option<usize> {
    memchr::memrchr2(b'\n', b'\r', text.strip_suffix(b"\r").unwrap_or(text)).map(|last| last + 1)
}

/// `text` in about `count` pieces of whole lines.
pub(super) fn split(mut text: &[u8], count: usize) -> Vec<&[u8]> {
    let length = text.len() / count + 1;
    let mut pieces = Vec::new();
    while !text.is_empty() {
        let end = text
            .get(length..)
            .and_then(|rest| memchr::memchr(b'\n', rest))
            .map_or(text.len(), |last| length + last + 1);
        pieces.extend(text.split_off(..end));
    }
    pieces
}
