//! The digests of a job's input files, by which `compare` tells whether two runs had the same data.

use std::path::{Path, PathBuf};
use std::{fs, io};

use rankproof_report::InputFile;
use rankproof_unpack::Input;
use xxhash_rust::xxh3::Xxh3Default;

const EXTENSIONS: [&str; 2] = ["npy", "mtx"];

/// The digest is of the unpacked bytes, so that neither the name nor the compression counts.
pub fn describe(path: &Path) -> io::Result<InputFile> {
    let mut digest = Xxh3Default::new();
    if path.is_dir() {
        let files = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        data_files(files).iter().try_for_each(|file| add(&mut Input::open(file)?, &mut digest))?;
    } else {
        let mut input = Input::open(path)?;
        // The path may lead to a folder within an archive.
        let folder = input.member.clone().unwrap_or_default();
        let is_in_it = |member: &&Path| member.parent().is_some_and(|parent| parent.ends_with(&folder));
        let members = data_files(input.members().filter(is_in_it).map(Path::to_owned).collect());
        if members.is_empty() {
            add(&mut input, &mut digest)?;
        }
        for member in members {
            input.member = Some(member);
            add(&mut input, &mut digest)?;
        }
    }
    let name = path.file_name().unwrap_or(path.as_os_str()).display().to_string();
    Ok(InputFile { name, digest: format!("{:016x}", digest.digest()) })
}

fn data_files(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    paths.retain(|path| path.extension().is_some_and(|extension| EXTENSIONS.iter().any(|known| extension == *known)));
    paths.sort();
    paths
}

/// A member may be named without its extension.
fn add(input: &mut Input, digest: &mut Xxh3Default) -> io::Result<()> {
    let mut read = |extension| io::copy(&mut input.read(extension)?, digest).map(drop);
    read(EXTENSIONS[0]).or_else(|_| read(EXTENSIONS[1]))
}
