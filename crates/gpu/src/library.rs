use std::ffi::c_int;
use std::sync::OnceLock;

use cudarc::{cublas, cufft, cusparse, driver, nvrtc};
use rankproof_numerics::BackendError;

use crate::{During, Result};

/// A shared library of NVIDIA's. cudarc panics on a missing one, so [`require`](Self::require) it first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

    /// Fails, with the remedy, if the library cannot be loaded.
    pub fn require(self) -> Result<()> {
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

    /// Whether this process has needed the library and found it.
    pub fn is_in_use(self) -> bool {
        PRESENT[self as usize].get() == Some(&true)
    }

    /// The version that the library reports. For the driver it is the newest CUDA that it runs.
    pub fn version(self) -> Result<String> {
        self.require()?;
        const ACTION: &str = "asking for a library's version";
        macro_rules! properties {
            ($library:ident, $get:ident) => {{
                use $library::sys::libraryPropertyType::{MAJOR_VERSION, MINOR_VERSION, PATCH_LEVEL};
                let mut parts = Vec::new();
                for property in [MAJOR_VERSION, MINOR_VERSION, PATCH_LEVEL] {
                    let mut part: c_int = 0;
                    $library::sys::$get(property, &mut part).result().during(ACTION)?;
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
                    driver::sys::cuDriverGetVersion(&mut first).result().during(ACTION)?;
                    vec![first / 1000, first % 1000 / 10]
                }
                Self::Nvrtc => {
                    nvrtc::sys::nvrtcVersion(&mut first, &mut second).result().during(ACTION)?;
                    vec![first, second]
                }
                Self::Cublas => properties!(cublas, cublasGetProperty),
                Self::Cusparse => properties!(cusparse, cusparseGetProperty),
                Self::Cufft => properties!(cufft, cufftGetProperty),
            }
        };
        Ok(parts.iter().map(c_int::to_string).collect::<Vec<_>>().join("."))
    }
}
