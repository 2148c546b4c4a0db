//! What a path leads to, and writing there.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::OFlags;

use super::{Kind, Request, file};

type Render<'a> = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()> + 'a>;

/// What two paths share if they lead to the same file.
#[derive(Debug, PartialEq, Eq)]
pub enum Identity {
    /// The device and inode of a file that exists.
    Existing(u64, u64),
    /// The path of one that does not.
    New(PathBuf),
}

impl Identity {
    /// Terminals and `/dev/null` have none, because nothing is lost by sharing them.
    pub fn of(path: &Path) -> Option<Self> {
        match path.metadata() {
            Ok(file) => (!file.file_type().is_char_device()).then(|| Self::Existing(file.dev(), file.ino())),
            Err(_) => file::follow_links(path).last().map(Self::New),
        }
    }
}

/// What the path of an output leads to.
#[derive(Debug, PartialEq, Eq)]
pub enum Target {
    /// One that this process has open.
    Descriptor(RawFd),
    /// A named pipe or a device.
    Device(PathBuf),
    /// A regular file, which may be yet to be made.
    File(PathBuf),
}

impl Target {
    pub fn of(path: &Path) -> io::Result<Self> {
        let descriptor = if path == "-" { Some(1) } else { descriptor_behind(path) };
        // `--json log >>log` must not replace the file under the shell's hands.
        let is_open_as =
            |&descriptor: &RawFd| path.is_file() && Identity::of(&path_of(descriptor)) == Identity::of(path);
        match (descriptor.or_else(|| [1, 2].into_iter().find(is_open_as)), path.metadata()) {
            (Some(descriptor), _) => path_of(descriptor).metadata().map(|_| Self::Descriptor(descriptor)),
            (None, Ok(file)) if file.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
            (None, Ok(file)) if !file.is_file() => Ok(Self::Device(path.into())),
            (None, _) => Ok(Self::File(path.into())),
        }
    }

    pub fn identity(&self) -> Option<Identity> {
        match self {
            Self::Descriptor(descriptor) => {
                Identity::of(&path_of(*descriptor)).or(Some(Identity::New(path_of(*descriptor))))
            }
            Self::Device(path) | Self::File(path) => Identity::of(path),
        }
    }
}

fn path_of(descriptor: RawFd) -> PathBuf {
    format!("/proc/self/fd/{descriptor}").into()
}

/// The descriptor of this process that `path` names, as `/dev/stdout` and `/dev/fd/3` do, through any links.
pub fn descriptor_behind(path: &Path) -> Option<RawFd> {
    let descriptors = Path::new("/proc/self/fd").canonicalize().ok()?;
    file::follow_links(path).find(|step| step.parent() == Some(&descriptors))?.file_name()?.to_str()?.parse().ok()
}

/// An output that is safe to write.
pub struct Destination {
    /// As the user gave it.
    pub path: PathBuf,
    pub kind: Kind,
    place: Place,
}

enum Place {
    /// A copy of the descriptor.
    Open(File),
    /// It is opened late, because a named pipe waits for its reader.
    Device,
    File,
}

impl Destination {
    pub(super) fn open(request: &Request, target: Target) -> Result<Self> {
        let duplicate = |descriptor| {
            // SAFETY: the descriptor was open a moment ago, and nothing in this process closes the user's.
            let copy = unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned()?;
            let is_writable = rustix::fs::fcntl_getfl(&copy)?.intersects(OFlags::WRONLY | OFlags::RDWR);
            if is_writable {
                Ok(Place::Open(copy.into()))
            } else {
                Err(io::Error::other("it is open only for reading"))
            }
        };
        let place = match target {
            Target::Descriptor(descriptor) => duplicate(descriptor),
            Target::Device(_) => Ok(Place::Device),
            Target::File(_) => Ok(Place::File),
        };
        Ok(Self { path: request.path.into(), kind: request.kind, place: in_context(request.path, place)? })
    }

    /// A stream cannot take anything back, so it is written once.
    pub fn is_stream(&self) -> bool {
        !matches!(self.place, Place::File)
    }

    /// Fails if it could not be written later. An existing file stays as it is.
    pub fn check_writable(&self) -> Result<()> {
        in_context(&self.path, if self.is_stream() { Ok(()) } else { file::check_writable(&self.path) })
    }

    /// If this fails, a file keeps what it held.
    pub fn replace(&self, render: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let to_stream = |stream: &File, render: Render| {
            let mut writer = BufWriter::new(stream);
            render(&mut writer).and_then(|()| writer.flush())
        };
        let written = match &self.place {
            Place::Open(stream) => to_stream(stream, Box::new(render)),
            Place::Device => {
                File::options().write(true).open(&self.path).and_then(|device| to_stream(&device, Box::new(render)))
            }
            Place::File => file::replace_file(&self.path, render),
        };
        in_context(&self.path, written)
    }

    /// If this fails, a file is left empty, so that an older verdict is not taken for this one.
    pub fn replace_verdict(&self, render: impl Fn(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        match self.replace(&render) {
            // A full disk may have room for the new file once the old one is gone.
            Err(error) if !self.is_stream() && self.path.is_file() => {
                file::overwrite_or_empty(&self.path, render).map_err(|_| error)
            }
            written => written,
        }
    }

    /// Adds whole `lines`, or nothing.
    pub fn append(&self, lines: &[u8]) -> Result<()> {
        if self.is_stream() {
            self.replace(|to| to.write_all(lines))
        } else {
            in_context(&self.path, file::append(&self.path, lines))
        }
    }
}

fn in_context<T>(path: &Path, result: io::Result<T>) -> Result<T> {
    result.with_context(|| format!("cannot write {}", path.display()))
}
