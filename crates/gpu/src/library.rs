use std::ffi::{c_int, c_void};
use std::fmt;
use std::path::PathBuf;
use std::sync::OnceLock;

use cudarc::{cublas, cufft, cusparse, driver, nvrtc};
use rankproof_numerics::{BackendError, library_file};

use crate::{During, Result};

/// A shared library of NVIDIA's. cudarc panics on a missing one, so [`require`](Self::require) it first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Library {
    /// `libcuda`, which comes with the kernel driver.
    Driver,
    /// The run-time compiler.
    Nvrtc,
    /// Dense linear algebra.
    Cublas,
    /// Sparse linear algebra.
    Cusparse,
    /// Fourier transforms.
    Cufft,
}

/// The parts of a library's version, from the major one on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub Vec<u32>);

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0.iter().map(u32::to_string).collect::<Vec<_>>().join("."))
    }
}

static PRESENT: [OnceLock<bool>; Library::ALL.len()] = [const { OnceLock::new() }; Library::ALL.len()];

impl Library {
    /// Every library that some backend loads.
    pub const ALL: [Self; 5] = [Self::Driver, Self::Nvrtc, Self::Cublas, Self::Cusparse, Self::Cufft];

    /// The file's name without its suffixes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Driver => "libcuda",
            Self::Nvrtc => "libnvrtc",
            Self::Cublas => "libcublas",
            Self::Cusparse => "libcusparse",
            Self::Cufft => "libcufft",
        }
    }

    /// Fails, with the remedy, if the library cannot be loaded, is a stub, or is too old.
    pub fn require(self) -> Result<()> {
        static USABLE: [OnceLock<Result<()>>; Library::ALL.len()] = [const { OnceLock::new() }; Library::ALL.len()];
        USABLE[self as usize].get_or_init(|| self.check_usable(self.path()?, self.version())).clone()
    }

    fn check_usable(self, path: PathBuf, version: Result<Version>) -> Result<()> {
        // cuSPARSE 12.3, of CUDA 12.4, is the first with `cusparseSpMV_preprocess`.
        let (least, remedy) = match self {
            Self::Driver => (vec![12], "upgrade the NVIDIA driver to 525 or later"),
            Self::Nvrtc | Self::Cublas => (vec![12], "use the libraries of CUDA 12 or 13"),
            Self::Cufft => (vec![11], "use the libraries of CUDA 12 or 13"),
            Self::Cusparse => (vec![12, 3], "use the libraries of CUDA 12.4 or later, or `--backend cuda`"),
        };
        let (what, remedy) = match version {
            Ok(version) if version.0 >= least => return Ok(()),
            Ok(version) => (format!("has version {version}, which is too old"), remedy),
            // The toolkit's stubs load, and fail in every call.
            Err(_) => ("is a stub, which is only for linking".into(), "take its folder off LD_LIBRARY_PATH"),
        };
        Err(BackendError::Missing { what: format!("{} {what}", path.display()), remedy })
    }

    /// The major version of the CUDA toolkit that has this `version` of the library.
    pub(crate) fn cuda_major(self, version: &Version) -> u32 {
        match self {
            Self::Driver | Self::Nvrtc | Self::Cublas => version.0[0],
            Self::Cufft => version.0[0] + 1,
            Self::Cusparse if version.0 >= vec![12, 6] => 13,
            Self::Cusparse => 12,
        }
    }

    /// The file that was loaded.
    pub fn path(self) -> Result<PathBuf> {
        self.load()?;
        // SAFETY: the library is there, and its symbol is not called.
        unsafe {
            let (library, symbol) = match self {
                Self::Driver => (driver::sys::culib(), "cuInit"),
                Self::Nvrtc => (nvrtc::sys::culib(), "nvrtcVersion"),
                Self::Cublas => (cublas::sys::culib(), "cublasGetProperty"),
                Self::Cusparse => (cusparse::sys::culib(), "cusparseGetProperty"),
                Self::Cufft => (cufft::sys::culib(), "cufftGetProperty"),
            };
            let function = library.get::<*const c_void>(symbol).during("finding a library's file")?;
            Ok(library_file(*function).unwrap_or_default())
        }
    }

    fn load(self) -> Result<()> {
        // SAFETY: loading NVIDIA's libraries runs only their own initialisers.
        let present = *PRESENT[self as usize].get_or_init(|| unsafe {
            match self {
                Self::Driver => driver::sys::is_culib_present(),
                Self::Nvrtc => nvrtc::sys::is_culib_present(),
                Self::Cublas => cublas::sys::is_culib_present(),
                Self::Cusparse => cusparse::sys::is_culib_present(),
                Self::Cufft => cufft::sys::is_culib_present(),
            }
        });
        let remedy = match self {
            Self::Driver => "install the NVIDIA driver, or give the container `--gpus all`",
            _ => "install the CUDA 12 or 13 libraries and put their folder on LD_LIBRARY_PATH",
        };
        present
            .then_some(())
            .ok_or_else(|| BackendError::Missing { what: format!("{} was not found", self.name()), remedy })
    }

    /// The version that the library reports. For the driver it is the newest CUDA that it runs.
    pub fn version(self) -> Result<Version> {
        self.load()?;
        // cudarc would ask the library for the error's text, and a stub's answer is no text.
        let check = |is_ok: bool| is_ok.then_some(()).ok_or("it gives none").during("asking for a library's version");
        macro_rules! properties {
            ($library:ident, $get:ident) => {{
                use $library::sys::libraryPropertyType::{MAJOR_VERSION, MINOR_VERSION, PATCH_LEVEL};
                let mut parts = Vec::new();
                for property in [MAJOR_VERSION, MINOR_VERSION, PATCH_LEVEL] {
                    let mut part: c_int = 0;
                    check($library::sys::$get(property, &mut part).result().is_ok())?;
                    parts.push(part);
                }
                parts
            }};
        }
        let (mut first, mut second): (c_int, c_int) = (0, 0);
        // SAFETY: the library is present, and each call writes only the integers that it is given.
        let parts = unsafe {
            match self {
                Self::Driver => {
                    check(driver::sys::cuDriverGetVersion(&mut first).result().is_ok())?;
                    vec![first / 1000, first % 1000 / 10]
                }
                Self::Nvrtc => {
                    check(nvrtc::sys::nvrtcVersion(&mut first, &mut second).result().is_ok())?;
                    vec![first, second]
                }
                Self::Cublas => properties!(cublas, cublasGetProperty),
                Self::Cusparse => properties!(cusparse, cusparseGetProperty),
                Self::Cufft => properties!(cufft, cufftGetProperty),
            }
        };
        check(parts[0] > 0)?;
        Ok(Version(parts.into_iter().map(c_int::unsigned_abs).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stub_and_an_old_library_are_refused_with_their_file() {
        let check =
            |version| Library::Cusparse.check_usable("/a/lib.so".into(), version).map_err(|error| error.to_string());
        assert_eq!(check(Ok(Version(vec![12, 3, 0]))), Ok(()));
        assert!(check(Ok(Version(vec![12, 2, 0]))).unwrap_err().starts_with("/a/lib.so has version 12.2.0"));
        assert!(check(Err(()).during("asking")).unwrap_err().starts_with("/a/lib.so is a stub"));
    }
}
