//! A job's private folder, and the files in it that stand in for streams.
//!
//! A pipe can be read only once, and a launcher passes no descriptor on, so the ranks get files instead.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::channel::StandIns;
use crate::outputs;

/// The folder is made at its first use, and removed with this.
#[derive(Default)]
pub struct Workspace {
    folder: Option<TempDir>,
    pub stand_ins: StandIns,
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

    /// The file that rank 0 writes in place of the stream of `--output`.
    pub fn stand_in_for_array(&mut self) -> Result<PathBuf> {
        let file = self.folder()?.join("output.npy");
        Ok(self.stand_ins.array.insert(file.into()).as_os_str().into())
    }

    /// Reads `stream` to its end, into a file that stands in for it.
    pub fn copy_input(&mut self, stream: &Path) -> Result<()> {
        if self.stand_ins.inputs.iter().all(|(known, _)| known != stream) {
            let number = self.stand_ins.inputs.len();
            let folder = self.folder()?.join(number.to_string());
            fs::create_dir(&folder)?;
            // Reports show the name.
            let file = folder.join(stream.file_name().unwrap_or_default());
            self.stand_ins.inputs.push((stream.into(), file.clone().into()));
            let copied = File::open(outputs::as_input(stream))
                .and_then(|mut from| io::copy(&mut from, &mut File::create(&file)?));
            copied.with_context(|| format!("cannot copy {} to {}", stream.display(), file.display()))?;
        }
        Ok(())
    }
}
