use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

/// Replaces the file at `path` with what `render` writes, or leaves it as it was.
///
/// A link is followed, and a device or pipe such as `/dev/stdout` is written in place.
pub fn write_atomically(path: &Path, render: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let write_to = |file: &File| {
        let mut writer = BufWriter::new(file);
        render(&mut writer).and_then(|()| writer.flush())
    };
    let existing = fs::metadata(path).ok();
    if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
        return write_to(&File::options().write(true).open(path)?);
    }
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    // The umask narrows this, as for any new file; a temporary file's default would hide it from collectors.
    let mode = existing.map_or(0o666, |metadata| metadata.permissions().mode());
    let create = |name: &Path| File::options().write(true).create_new(true).mode(mode).open(name);
    let file = tempfile::Builder::new().make_in(path.parent().unwrap_or(&path), create)?;
    write_to(file.as_file())?;
    file.persist(&path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_write_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("report.json");
        write_atomically(&path, |file| file.write_all(b"old")).unwrap();
        write_atomically(&path, |file| file.write_all(b"new").and(Err(io::Error::other("full")))).unwrap_err();
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
