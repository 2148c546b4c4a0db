//! Opens an input that is plain, compressed (gzip, bzip2, xz, zstd), in a tar or zip archive, or a pipe.
//!
//! The content tells which, never the name. A path may lead into an archive as into a folder:
//! `fields.npz/rho` is the member `rho.npy`. Nothing is unpacked to disk.

mod archive;
mod compression;
pub mod npy;

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use rankproof_ranks::deadline;

use archive::Archive;
use compression::{Compression, decompressed};

/// Unpacked bytes.
pub type Reader<'a> = Box<dyn Read + 'a>;

/// An open input.
pub struct Input {
    file: File,
    archive: Option<Archive>,
    /// The member to read, by the end of its path in the archive. Its extension may be left out.
    pub member: Option<PathBuf>,
}

/// The file that `path` names or leads into, and the rest of `path` if there is any.
pub fn split_path(path: &Path) -> (&Path, Option<&Path>) {
    match path.ancestors().find(|ancestor| ancestor.exists()) {
        Some(file) if file != path && !file.is_dir() => (file, path.strip_prefix(file).ok()),
        _ => (path, None),
    }
}

impl Input {
    /// Opens the file, and lists it if it is an archive. A pipe is read to its end.
    pub fn open(path: &Path) -> io::Result<Self> {
        let (path, member) = split_path(path);
        let file = seekable(File::open(path)?)?;
        Ok(Self { archive: Archive::list(&file)?, file, member: member.map(Path::to_owned) })
    }

    /// Whether it is a tar or zip archive.
    pub fn is_archive(&self) -> bool {
        self.archive.is_some()
    }

    /// The paths of an archive's files. Any other input has none.
    pub fn members(&self) -> impl Iterator<Item = &Path> {
        self.archive.iter().flat_map(Archive::paths)
    }

    /// The file, if it holds the bytes as they are, so that it can be mapped.
    pub fn plain_file(&self) -> io::Result<Option<&File>> {
        let is_packed = self.archive.is_some() || Compression::of(&mut rewound(&self.file)?)?.is_some();
        Ok((!is_packed && self.member.is_none()).then_some(&self.file))
    }

    /// As [`read`](Self::read), without the first `offset` bytes.
    pub fn read_from(&mut self, extension: &str, offset: u64) -> io::Result<Reader<'_>> {
        if self.plain_file()?.is_some() {
            return (&self.file).seek(io::SeekFrom::Start(offset)).map(|_| Box::new(WithProgress(&self.file)) as _);
        }
        let mut bytes = self.read(extension)?;
        io::copy(&mut bytes.by_ref().take(offset), &mut io::sink()).map(|_| bytes)
    }

    /// The unpacked bytes. If no [`member`](Self::member) is named, an archive must have exactly one
    /// with this `extension`.
    pub fn read(&mut self, extension: &str) -> io::Result<Reader<'_>> {
        match (&mut self.archive, self.member.as_deref()) {
            (Some(archive), member) => {
                let place = archive.find(member, extension)?;
                decompressed(io::BufReader::new(archive.read(&self.file, place)?))
            }
            (None, None) => decompressed(rewound(&self.file)?),
            (None, Some(_)) => {
                Err(io::Error::other("the path leads into a file that is neither a folder nor an archive"))
            }
        }
    }
}

/// Archives are read twice and arrays are mapped, so a pipe is copied to a file, which has no name.
fn seekable(file: File) -> io::Result<File> {
    let kind = file.metadata()?.file_type();
    if kind.is_file() {
        return Ok(file);
    }
    if !kind.is_fifo() {
        let what = if kind.is_dir() { "a folder" } else { "a device" };
        return Err(io::Error::other(format!("this is {what}, not a file or a pipe")));
    }
    let copied = tempfile::tempfile().and_then(|mut copy| io::copy(&mut WithProgress(file), &mut copy).map(|_| copy));
    copied.map_err(|error| {
        let folder = tempfile::env::temp_dir();
        io::Error::other(format!("cannot copy the pipe to {}: {error}; set TMPDIR, or name a file", folder.display()))
    })
}

fn rewound(mut file: &File) -> io::Result<io::BufReader<&File>> {
    file.rewind().map(|()| io::BufReader::new(file))
}

/// Restarts the deadline with each read, so that a long input is not taken for a hang.
struct WithProgress<R>(R);

impl<R: Read> Read for WithProgress<R> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        deadline::progress();
        self.0.read(bytes)
    }
}
