//! A job's private folder, and the files in it that stand in for streams.
//!
//! A pipe can be read only once, and a launcher passes no descriptor on, so the ranks get files instead.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::outputs;

/// The folder is made at its first use, and removed with this.
#[derive(Default)]
pub struct Workspace {
    folder: Option<TempDir>,
    /// Each stream's path, with the file that stands in for it.
    pub stand_ins: Vec<(OsString, OsString)>,
}

impl Workspace {
    pub fn folder(&mut self) -> Result<&Path> {
        let folder = match self.folder.take() {
            Some(folder) => folder,
            None => tempfile::Builder::new()
                .permissions(Permissions::from_mode(0o700))
                .tempdir_in(std::path::absolute(tempfile::env::temp_dir())?)
                .context("cannot make a temporary folder; set TMPDIR")?,
        };
        Ok(self.folder.insert(folder).path())
    }

    /// A new path that the ranks use for `stream`. It ends in the same name, which reports show.
    pub fn stand_in_for(&mut self, stream: &Path) -> Result<PathBuf> {
        let number = self.stand_ins.len();
        let folder = self.folder()?.join(number.to_string());
        fs::create_dir(&folder)?;
        let file = folder.join(stream.file_name().unwrap_or_default());
        self.stand_ins.push((stream.into(), file.clone().into()));
        Ok(file)
    }

    /// Reads `stream` to its end, into a file that stands in for it.
    pub fn copy_input(&mut self, stream: &Path) -> Result<()> {
        if self.stand_ins.iter().all(|(known, _)| known != stream) {
            let file = self.stand_in_for(stream)?;
            let copied = File::open(outputs::as_input(stream))
                .and_then(|mut from| io::copy(&mut from, &mut File::create(&file)?));
            copied.with_context(|| format!("cannot copy {} to {}", stream.display(), file.display()))?;
        }
        Ok(())
    }
}
