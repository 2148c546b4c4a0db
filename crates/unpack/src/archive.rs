use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use zip::ZipArchive;

use crate::compression::decompressed;
use crate::{Reader, rewound};

/// Where the first header of a tar archive says `ustar`.
const TAR_MAGIC: Range<usize> = 257..262;
/// A message lists no more members than this.
const MOST_LISTED: usize = 12;

/// The members of a tar or zip archive.
pub(crate) struct Archive {
    paths: Vec<PathBuf>,
    index: Index,
}

/// Where each member lies.
enum Index {
    /// Its bytes in the decompressed archive.
    Tar(Vec<Range<u64>>),
    Zip(ZipArchive<File>),
}

impl Archive {
    /// `None` if `file` is no archive.
    pub fn list(file: &File) -> io::Result<Option<Self>> {
        let mut start = Vec::new();
        decompressed(rewound(file)?)?.take(TAR_MAGIC.end as u64).read_to_end(&mut start)?;
        let (format, listed) = match start[..] {
            _ if start.get(TAR_MAGIC) == Some(b"ustar") => ("tar", Self::list_tar(file)),
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => ("zip", Self::list_zip(file)),
            _ => return Ok(None),
        };
        listed.map(Some).map_err(|error| io::Error::other(format!("the {format} archive cannot be read: {error}")))
    }

    fn list_tar(file: &File) -> io::Result<Self> {
        let mut tar = tar::Archive::new(decompressed(rewound(file)?)?);
        let (mut paths, mut ranges) = (Vec::new(), Vec::new());
        for entry in tar.entries()? {
            let entry = entry?;
            if entry.header().entry_type().is_file() {
                paths.push(entry.path()?.into_owned());
                ranges.push(entry.raw_file_position()..entry.raw_file_position().saturating_add(entry.size()));
            }
        }
        // A compressed stream has its checksum at the end.
        io::copy(&mut tar.into_inner(), &mut io::sink())?;
        Ok(Self { paths, index: Index::Tar(ranges) })
    }

    fn list_zip(file: &File) -> io::Result<Self> {
        let mut zip = ZipArchive::new(file.try_clone()?)?;
        let paths = (0..zip.len()).map(|place| Ok(zip.by_index_raw(place)?.mangled_name()?));
        Ok(Self { paths: paths.collect::<io::Result<_>>()?, index: Index::Zip(zip) })
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.visible().map(|place| &*self.paths[place])
    }

    /// The places of the members, without the `._NAME` that macOS adds for each.
    fn visible(&self) -> impl Iterator<Item = usize> {
        (0..self.paths.len()).filter(|&place| !file_name(&self.paths[place]).starts_with("._"))
    }

    /// The place of the one member with this `name`, or without a name, with this `extension`.
    pub fn find(&self, name: Option<&Path>, extension: &str) -> io::Result<usize> {
        if let Some(exact) = self.visible().find(|&place| Some(&*self.paths[place]) == name) {
            return Ok(exact);
        }
        let fits = |path: &Path| match name {
            Some(name) => path.ends_with(name) || path.ends_with(name.with_added_extension(extension)),
            // A member may be compressed by itself, as `A.mtx.gz`.
            None => file_name(path).split('.').skip(1).any(|part| part.eq_ignore_ascii_case(extension)),
        };
        let wanted = name.map_or(format!(".{extension} file"), |name| format!("member {name:?}"));
        let fitting: Vec<usize> = self.visible().filter(|&place| fits(&self.paths[place])).collect();
        let cause = match fitting[..] {
            [only] => return Ok(only),
            [] => {
                format!("the archive has no {wanted}; it holds {}", self.listing(&self.visible().collect::<Vec<_>>()))
            }
            [first, ..] => format!(
                "the archive has more than one {wanted}: {}; choose one by adding it to the path, as {:?}",
                self.listing(&fitting),
                Path::new("ARCHIVE").join(&self.paths[first])
            ),
        };
        Err(io::Error::other(cause))
    }

    fn listing(&self, places: &[usize]) -> String {
        let names: Vec<_> = places.iter().take(MOST_LISTED).map(|&place| format!("{:?}", self.paths[place])).collect();
        match places.len() {
            0 => "nothing".into(),
            1..=MOST_LISTED => names.join(", "),
            count => format!("{} and {} more", names.join(", "), count - MOST_LISTED),
        }
    }

    /// The member at `place` of this archive, which is in `file`.
    pub fn read<'a>(&'a mut self, file: &'a File, place: usize) -> io::Result<Reader<'a>> {
        match &mut self.index {
            Index::Zip(zip) => Ok(Box::new(zip.by_index(place)?)),
            Index::Tar(ranges) => {
                let (Range { start, end }, mut bytes) = (ranges[place].clone(), decompressed(rewound(file)?)?);
                io::copy(&mut bytes.by_ref().take(start), &mut io::sink())?;
                Ok(Box::new(bytes.take(end - start)))
            }
        }
    }
}

fn file_name(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}
