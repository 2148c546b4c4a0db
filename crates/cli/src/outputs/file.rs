//! Writing regular files without losing them, their links, their mode or their owner.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Seek, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// Linux gives up after this many.
const MOST_LINKS: usize = 40;

/// `path`, then what each link on the way points to, all with their folders resolved. The last may not exist.
pub fn follow_links(path: &Path) -> impl Iterator<Item = PathBuf> {
    let resolved = |path: PathBuf| {
        let path = std::path::absolute(&path).unwrap_or(path);
        let in_real_folder =
            path.parent().zip(path.file_name()).and_then(|(folder, name)| Some(folder.canonicalize().ok()?.join(name)));
        in_real_folder.unwrap_or(path)
    };
    let next = move |link: &PathBuf| Some(resolved(link.parent()?.join(link.read_link().ok()?)));
    std::iter::successors(Some(resolved(path.into())), next).take(MOST_LINKS)
}

/// The file that `path` leads to, opened for writing if it exists, and a new one that can take its place.
/// There is no new one where the folder is read-only, or where other names of the file would keep the old.
fn prepare(path: &Path) -> io::Result<(PathBuf, Option<File>, Option<NamedTempFile>)> {
    let old = match File::options().write(true).open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        old => Some(old?),
    };
    let path = follow_links(path).last().expect("a path leads to itself at least");
    // The umask narrows this, as for any new file; a temporary file's default would hide it from collectors.
    let create = |name: &Path| File::options().read(true).write(true).create_new(true).mode(0o666).open(name);
    let new = tempfile::Builder::new().make_in(path.parent().unwrap_or(&path), create);
    let Some(old) = old else { return Ok((path, None, Some(new?))) };
    let metadata = old.metadata()?;
    let new = match new {
        Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem) => None,
        new => Some(new?),
    };
    let can_take_its_place = |new: &NamedTempFile| {
        metadata.nlink() == 1
            && fchown(new, Some(metadata.uid()), Some(metadata.gid())).is_ok()
            && new.as_file().set_permissions(metadata.permissions()).is_ok()
    };
    Ok((path, Some(old), new.filter(can_take_its_place)))
}

pub fn check_writable(path: &Path) -> io::Result<()> {
    prepare(path).map(drop)
}

/// Replaces the file at `path` with what `render` writes: in one step where that is possible, else in place.
pub fn replace_file(path: &Path, render: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    match prepare(path)? {
        (path, old, Some(new)) => {
            write_to(new.as_file(), render)?;
            match (new.persist(path), old) {
                // A file that is mounted by itself, as into a container, cannot be renamed over.
                (Err(mut failed), Some(old)) if failed.error.kind() == ErrorKind::ResourceBusy => {
                    failed.file.rewind()?;
                    overwrite(&old, |to| io::copy(&mut failed.file, to).map(drop))
                }
                (renamed, _) => renamed.map(drop).map_err(|failed| failed.error),
            }
        }
        (_, old, None) => overwrite(&old.expect("a file that does not exist gets a new one"), render),
    }
}

/// Writes in place. If that fails, the file is left empty; one that cannot be written is removed.
pub fn overwrite_or_empty(path: &Path, render: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let file =
        File::options().write(true).open(path).inspect_err(|_| drop(follow_links(path).last().map(fs::remove_file)))?;
    overwrite(&file, render).inspect_err(|_| drop(file.set_len(0)))
}

fn overwrite(file: &File, render: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    file.set_len(0).and_then(|()| write_to(file, render))
}

fn write_to(file: &File, render: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut writer = BufWriter::new(file);
    render(&mut writer).and_then(|()| writer.flush())
}

/// Adds whole `lines` on a line of their own, or nothing.
pub fn append(path: &Path, lines: &[u8]) -> io::Result<()> {
    let mut file = File::options().read(true).append(true).create(true).open(path)?;
    // Jobs that end together must not cut off each other's lines. Some file systems have no locks.
    let _ = file.lock();
    let (length, mut last) = (file.metadata()?.len(), *b"\n");
    file.read_at(&mut last, length.saturating_sub(1))?;
    let line_end: &[u8] = if last == *b"\n" { b"" } else { b"\n" };
    file.write_all(&[line_end, lines].concat()).inspect_err(|_| drop(file.set_len(length)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_write_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("y.npy");
        replace_file(&path, |file| file.write_all(b"old")).unwrap();
        replace_file(&path, |file| file.write_all(b"new").and(Err(io::Error::other("full")))).unwrap_err();
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
