//! The header of NumPy's `.npy` files.

use std::io::{self, Read};

use npyz::NpyHeader;

/// How such a file starts.
pub const MAGIC: &[u8] = b"\x93NUMPY";
/// numpy itself refuses a header past 10,000 bytes.
const LONGEST_HEADER: u64 = 1 << 16;

/// The header, and its length in bytes. It reads past that.
pub fn read_header(file: impl Read) -> io::Result<(NpyHeader, usize)> {
    // The magic word, the version and the length, which are no text.
    const PREAMBLE: usize = 10;
    let mut start = Vec::new();
    file.take(LONGEST_HEADER).read_to_end(&mut start)?;
    // Python 2 wrote a shape as `(2L, 3L)`. What this changes past the header is not used.
    for place in PREAMBLE + 2..start.len() {
        if start[place] == b'L' && start[place - 1].is_ascii_digit() {
            start[place] = b' ';
        }
    }
    let mut rest = &start[..];
    let header = NpyHeader::from_reader(&mut rest)
        .map_err(|error| io::Error::other(format!("this is not a .npy file, as `numpy.save` writes: {error}")))?;
    Ok((header, start.len() - rest.len()))
}
