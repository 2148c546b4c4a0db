use std::borrow::Cow;
use std::ffi::{CStr, CString};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{env, fs, ptr};

use cudarc::nvrtc::{result, sys};
use rankproof_numerics::BackendError;
use xxhash_rust::xxh3::xxh3_128;

use crate::{During, Library, Result};

/// Headers that any source may include.
const SHARED_HEADERS: [(&str, &str); 3] = [
    ("warp.cuh", include_str!("../kernels/warp.cuh")),
    ("seeded.cuh", include_str!("../kernels/seeded.cuh")),
    ("exact_sum.cuh", include_str!("../kernels/exact_sum.cuh")),
];
const ACTION: &str = "compiling a kernel";

/// One CUDA C++17 file, carried inside the binary.
///
/// Multiplies and adds are never fused, as in Rust: write `fma` where one is meant.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Source {
    name: &'static str,
    text: &'static str,
    headers: &'static [(&'static str, &'static str)],
    definitions: Cow<'static, [String]>,
    uses_wgmma: bool,
}

impl Source {
    /// A file with its name, for the compiler's messages.
    pub const fn new(name: &'static str, text: &'static str) -> Self {
        Self::with_headers(name, text, &[])
    }

    /// A file with the name and text of each header of its own.
    pub const fn with_headers(
        name: &'static str,
        text: &'static str,
        headers: &'static [(&'static str, &'static str)],
    ) -> Self {
        Self { name, text, headers, definitions: Cow::Borrowed(&[]), uses_wgmma: false }
    }

    /// The same file, which on sm_90 is compiled for `sm_90a`. Only that target has `wgmma`.
    pub const fn with_wgmma(mut self) -> Self {
        self.uses_wgmma = true;
        self
    }

    /// The same file with a macro defined.
    pub fn define(mut self, name: &str, value: impl std::fmt::Display) -> Self {
        self.definitions.to_mut().push(format!("-D{name}={value}"));
        self
    }

    /// Machine code for `sm_<architecture>`. It is a cubin, because a driver older than NVRTC
    /// rejects its PTX. No GPU is needed.
    pub fn compile(&self, architecture: u32) -> Result<Vec<u8>> {
        Library::Nvrtc.require()?;
        let c_string = |text: &str| CString::new(text).expect("kernel sources hold no NUL");
        let (names, texts): (Vec<_>, Vec<_>) =
            SHARED_HEADERS.iter().chain(self.headers).map(|(name, text)| (c_string(name), c_string(text))).unzip();
        let pointers = |strings: &[CString]| strings.iter().map(|text| text.as_ptr()).collect::<Vec<_>>();
        let mut program = ptr::null_mut();
        // SAFETY: NVRTC copies the strings, there is a name for each header, and the program lives
        // until after its last use.
        unsafe {
            sys::nvrtcCreateProgram(
                &mut program,
                c_string(self.text).as_ptr(),
                c_string(self.name).as_ptr(),
                names.len() as i32,
                pointers(&texts).as_ptr(),
                pointers(&names).as_ptr(),
            )
            .result()
            .during(ACTION)?;
            let cubin = build(program, &self.options(architecture));
            result::destroy_program(program).during(ACTION)?;
            cubin
        }
    }

    /// Compiles it into a `folder` that `$RANKPROOF_PRECOMPILED` can name, for all users to read.
    pub fn precompile(&self, architecture: u32, folder: &Path) -> Result<()> {
        let path = folder.join(self.entry_name(architecture)?);
        store(&path, &self.compile(architecture)?)
            .and_then(|()| fs::set_permissions(&path, fs::Permissions::from_mode(0o644)))
            .during("storing a kernel")
    }

    /// As [`compile`](Self::compile), through the cache and the precompiled kernels.
    pub(crate) fn compile_cached(&self, architecture: u32) -> Result<Vec<u8>> {
        let (name, cache) = (self.entry_name(architecture)?, cache_folder());
        let mut folders = cache.iter().cloned().chain(env::var_os("RANKPROOF_PRECOMPILED").map(PathBuf::from));
        if let Some(cubin) = folders.find_map(|folder| load(&folder.join(&name))) {
            return Ok(cubin);
        }
        let cubin = self.compile(architecture)?;
        // An unwritable cache only costs time.
        let _ = cache.map(|folder| store(&folder.join(name), &cubin));
        Ok(cubin)
    }

    fn entry_name(&self, architecture: u32) -> Result<String> {
        let inputs = (self, SHARED_HEADERS, self.options(architecture), Library::Nvrtc.version()?);
        Ok(format!("{:032x}.cubin", xxh3_128(format!("{inputs:?}").as_bytes())))
    }

    fn options(&self, architecture: u32) -> Vec<String> {
        let suffix = if self.uses_wgmma && architecture == 90 { "a" } else { "" };
        let fixed = [format!("-arch=sm_{architecture}{suffix}"), "-std=c++17".into(), "--fmad=false".into()];
        fixed.into_iter().chain(self.definitions.iter().cloned()).collect()
    }
}

/// # Safety
/// `program` is a live NVRTC program.
unsafe fn build(program: sys::nvrtcProgram, options: &[String]) -> Result<Vec<u8>> {
    // SAFETY: the program is live, the log ends in NUL, and the cubin has the size that NVRTC asks for.
    unsafe {
        if result::compile_program(program, options).is_err() {
            let log = result::get_program_log(program).during(ACTION)?;
            let cause = CStr::from_ptr(log.as_ptr()).to_string_lossy().into_owned();
            return Err(BackendError::Failed { action: ACTION, cause });
        }
        let mut size = 0;
        sys::nvrtcGetCUBINSize(program, &mut size).result().during(ACTION)?;
        let mut cubin = vec![0u8; size];
        sys::nvrtcGetCUBIN(program, cubin.as_mut_ptr().cast()).result().during(ACTION)?;
        Ok(cubin)
    }
}

/// Where compiled kernels are kept: `$RANKPROOF_CACHE`, or else in the user's cache folder.
pub fn cache_folder() -> Option<PathBuf> {
    env::var_os("RANKPROOF_CACHE").map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("rankproof")))
}

/// A damaged entry counts as absent: running it would blame a healthy GPU. So does one that another user
/// than root could have written, who could make any GPU pass or fail.
fn load(path: &Path) -> Option<Vec<u8>> {
    const WRITABLE_BY_OTHERS: u32 = 0o022;
    let mut file = fs::File::open(path).ok()?;
    let metadata = file.metadata().ok()?;
    let mut entry = Vec::new();
    if [0, rustix::process::geteuid().as_raw()].contains(&metadata.uid()) && metadata.mode() & WRITABLE_BY_OTHERS == 0 {
        file.read_to_end(&mut entry).ok()?;
    }
    let (cubin, stored) = entry.split_last_chunk()?;
    (checksum(path, cubin) == *stored).then(|| cubin.to_vec())
}

/// It covers the entry's name too, because whoever can write to the folder can rename entries.
fn checksum(path: &Path, cubin: &[u8]) -> [u8; 16] {
    (xxh3_128(cubin) ^ xxh3_128(path.file_name().unwrap_or_default().as_encoded_bytes())).to_le_bytes()
}

fn store(path: &Path, cubin: &[u8]) -> io::Result<()> {
    let folder = path.parent().expect("entries lie in a folder");
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(cubin)?;
    file.write_all(&checksum(path, cubin))?;
    file.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_cache_entry_is_not_loaded() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new/entry.cubin");
        store(&path, b"machine code").unwrap();
        assert_eq!(load(&path).unwrap(), b"machine code");

        let mut entry = fs::read(&path).unwrap();
        entry[3] ^= 1;
        fs::write(&path, entry).unwrap();
        assert_eq!(load(&path), None);
    }

    #[test]
    fn a_cache_entry_that_others_could_write_or_rename_is_not_loaded() {
        let folder = tempfile::tempdir().unwrap();
        let [path, renamed] = ["a.cubin", "b.cubin"].map(|name| folder.path().join(name));
        store(&path, b"machine code").unwrap();
        fs::hard_link(&path, &renamed).unwrap();
        assert_eq!((load(&path).is_some(), load(&renamed)), (true, None));
        fs::set_permissions(&path, fs::Permissions::from_mode(0o664)).unwrap();
        assert_eq!(load(&path), None);
    }
}
