use std::io::{self, BufRead, Read};

use crate::{Reader, WithProgress};

/// An xz file names the memory that it needs. `xz -9` names 65 MiB.
const MOST_XZ_KIB: u32 = 1 << 19;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Compression {
    Gzip,
    Bzip2,
    Xz,
    Zstd,
}

impl Compression {
    /// By the first bytes, which stay unread.
    pub fn of(bytes: &mut impl BufRead) -> io::Result<Option<Self>> {
        Ok(match bytes.fill_buf()? {
            [0x1f, 0x8b, 8, ..] => Some(Self::Gzip),
            [b'B', b'Z', b'h', b'1'..=b'9', _, b'A' | b'r', ..] => Some(Self::Bzip2),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        })
    }
}

/// Parallel compressors write several streams one after another, so all of them are read.
pub(crate) fn decompressed<'a>(mut bytes: impl BufRead + 'a) -> io::Result<Reader<'a>> {
    let Some(compression) = Compression::of(&mut bytes)? else { return Ok(Box::new(WithProgress(bytes))) };
    let decoder: Reader = match compression {
        Compression::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(bytes)),
        Compression::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(bytes)),
        Compression::Xz => Box::new(lzma_rust2::XzReader::new_mem_limit(bytes, true, MOST_XZ_KIB)),
        Compression::Zstd => Box::new(zstd::Decoder::with_buffer(bytes)?),
    };
    Ok(Box::new(WithProgress(Decoder(compression, decoder))))
}

/// Names the compression in the errors of its decoder, since the file's name need not show it.
struct Decoder<'a>(Compression, Reader<'a>);

impl Read for Decoder<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.1.read(bytes).map_err(|error| {
            let name = format!("{:?}", self.0).to_lowercase();
            io::Error::other(format!("the {name} data cannot be unpacked: {error}"))
        })
    }
}
