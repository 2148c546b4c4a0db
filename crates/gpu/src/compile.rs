use std::borrow::Cow;
use std::ffi::{CStr, CString};
use std::io::{self, Write};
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
        Self { name, text, headers, definitions: Cow::Borrowed(&[]) }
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

    /// As [`compile`](Self::compile), through the cache.
    pub(crate) fn compile_cached(&self, architecture: u32) -> Result<Vec<u8>> {
        let inputs = (self, SHARED_HEADERS, self.options(architecture), Library::Nvrtc.version()?);
        let key = xxh3_128(format!("{inputs:?}").as_bytes());
        let path = cache_folder().map(|folder| folder.join(format!("{key:032x}.cubin")));
        if let Some(cubin) = path.as_deref().and_then(load) {
            return Ok(cubin);
        }
        let cubin = self.compile(architecture)?;
        // An unwritable cache only costs time.
        let _ = path.map(|path| store(&path, &cubin));
        Ok(cubin)
    }

    fn options(&self, architecture: u32) -> Vec<String> {
        let fixed = [format!("-arch=sm_{architecture}"), "-std=c++17".into(), "--fmad=false".into()];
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

/// A damaged entry counts as absent: running it would blame a healthy GPU.
fn load(path: &Path) -> Option<Vec<u8>> {
    let entry = fs::read(path).ok()?;
    let (cubin, checksum) = entry.split_last_chunk()?;
    (xxh3_128(cubin).to_le_bytes() == *checksum).then(|| cubin.to_vec())
}

fn store(path: &Path, cubin: &[u8]) -> io::Result<()> {
    let folder = path.parent().expect("entries lie in a folder");
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(cubin)?;
    file.write_all(&xxh3_128(cubin).to_le_bytes())?;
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
}
