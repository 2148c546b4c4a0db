//! The file's text, in chunks that end where a line does.

use std::io::Read;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use rankproof_unpack::{Input, Reader};

use super::Flaw;

/// A thread's share of a chunk stays in its cache. No line may be longer.
const BYTES_PER_THREAD: usize = 1 << 20;
const MOST_THREADS: usize = 32;

pub(super) struct Chunks<'a> {
    text: Reader<'a>,
    chunk_bytes: usize,
    /// Read, but not yet handed out.
    pending: Vec<u8>,
}

pub(super) fn unreadable(cause: impl ToString) -> Flaw {
    Flaw { line: None, cause: cause.to_string() }
}

/// The SuiteSparse collection has a matrix as `NAME/NAME.mtx`, beside right-hand sides and the like.
fn is_main_matrix(member: &Path) -> bool {
    member
        .parent()
        .and_then(Path::file_name)
        .is_some_and(|name| member.ends_with(Path::new(name).with_added_extension("mtx")))
}

impl<'a> Chunks<'a> {
    pub fn new(input: &'a mut Input, threads: usize) -> Result<Self, Flaw> {
        let main_matrices: Vec<_> =
            input.members().filter(|member| is_main_matrix(member)).map(Path::to_owned).collect();
        if let [only] = &main_matrices[..] {
            input.member.get_or_insert_with(|| only.clone());
        }
        if input.members().any(|member| member == "format.npy") {
            return Err(unreadable(
                "this is a .npz from `scipy.sparse.save_npz`; save the matrix with `scipy.io.mmwrite`",
            ));
        }
        let bytes = input.read("mtx").map_err(unreadable)?;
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
