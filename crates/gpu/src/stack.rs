//! Whether this host's driver, libraries and GPUs can work together, and if not, whose fault that is.

use std::path::{Path, PathBuf};

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use cudarc::driver::{CudaContext, result};
use cudarc::nvrtc;

use crate::{Identity, Library, PciGpu, PciState, Result, Version};

const OLDEST_ARCHITECTURE: u32 = 70;

/// What was found on this host.
#[derive(Clone, Debug)]
pub struct Stack {
    /// Each library that was asked for, with its version and file.
    pub libraries: Vec<(Library, Result<(Version, PathBuf)>)>,
    /// What the driver answered when it was started, if it was found.
    pub driver_start: Option<CUresult>,
    /// The GPUs that CUDA shows, each with its compute capability as in `sm_90`.
    pub gpus: Vec<(Identity, u32)>,
    /// The compute capabilities that NVRTC compiles for, if it was found.
    pub compiled_for: Vec<u32>,
    /// The GPUs that the kernel sees.
    pub on_bus: Vec<PciGpu>,
    /// Whether `CUDA_VISIBLE_DEVICES` is set.
    pub is_filtered: bool,
}

/// Something that keeps GPUs from being tested.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// What it is, with its remedy.
    pub message: String,
    /// Whether the host is at fault, and not the way in which it is used.
    pub is_hardware: bool,
}

impl Stack {
    /// Loads `libraries`, and starts the driver if it is among them. No GPU is opened.
    pub fn inspect(libraries: &[Library]) -> Self {
        let is_there = |library: Library| libraries.contains(&library) && library.require().is_ok();
        let is_loaded = libraries.contains(&Library::Driver) && Library::Driver.path().is_ok();
        // SAFETY: the library is there, and the call takes no memory.
        let driver_start = is_loaded.then(|| unsafe { sys::cuInit(0) });
        let visible = (driver_start == Some(CUresult::CUDA_SUCCESS)).then(Identity::visible).and_then(Result::ok);
        let gpus: Vec<_> = visible.into_iter().flatten().zip((0..).map(architecture)).collect();
        let in_use: Vec<&str> = gpus.iter().map(|(gpu, _)| gpu.pci_address.as_str()).collect();
        let found =
            |&library: &Library| (library, library.require().and_then(|()| Ok((library.version()?, library.path()?))));
        Self {
            libraries: libraries.iter().map(found).collect(),
            driver_start,
            compiled_for: if is_there(Library::Nvrtc) { supported_architectures() } else { Vec::new() },
            on_bus: PciGpu::all(Path::new("/"), &in_use),
            is_filtered: std::env::var_os("CUDA_VISIBLE_DEVICES").is_some(),
            gpus,
        }
    }

    /// Faults of the host come first. `expected_gpus` is how many GPUs the host should have.
    pub fn problems(&self, expected_gpus: Option<usize>) -> Vec<Problem> {
        let of_host = self.dead_gpus().into_iter().chain(expected_gpus.and_then(|expected| self.lost_gpus(expected)));
        let mut problems: Vec<Problem> = of_host.map(|message| Problem { message, is_hardware: true }).collect();
        problems.extend(self.failed_start());
        let missing = self.libraries.iter().filter_map(|(_, found)| Some(found.as_ref().err()?.to_string()));
        let of_set_up = missing.chain(self.libraries_newer_than_driver()).chain(self.gpus_without_compiler());
        problems.extend(of_set_up.map(|message| Problem { message, is_hardware: false }));
        problems
    }

    fn found(&self, library: Library) -> Option<&(Version, PathBuf)> {
        self.libraries.iter().find(|(known, _)| *known == library)?.1.as_ref().ok()
    }

    fn dead_gpus(&self) -> Vec<String> {
        let alive = || self.on_bus.iter().filter(|gpu| !matches!(gpu.state, PciState::Dead(_)));
        // Beside working GPUs of another model, it may be an old card for a monitor.
        let counts = |gpu: &&PciGpu| alive().next().is_none() || alive().any(|other| other.model == gpu.model);
        let describe = |gpu: &PciGpu| match &gpu.state {
            PciState::Dead(why) => Some(format!("the GPU at {} does not work: {why}; see `dmesg`", gpu.address)),
            PciState::Open | PciState::Hidden => None,
        };
        self.on_bus.iter().filter(|_| !self.libraries.is_empty()).filter(counts).filter_map(describe).collect()
    }

    /// GPUs that are only kept from this process are not lost.
    fn lost_gpus(&self, expected: usize) -> Option<String> {
        let sees_all = self.driver_start == Some(CUresult::CUDA_SUCCESS)
            && !self.is_filtered
            && self.on_bus.iter().all(|gpu| gpu.state != PciState::Hidden);
        let present = if sees_all { self.gpus.len() } else { self.gpus.len().max(self.on_bus.len()) };
        (present < expected)
            .then(|| format!("--expect-gpus is {expected}, but the host has {present}; see `nvidia-smi` and `dmesg`"))
    }

    fn failed_start(&self) -> Option<Problem> {
        let code = self.driver_start?;
        // A container may bring a libcuda of its own, in a folder of this name.
        let is_hosts = self.found(Library::Driver).is_some_and(|(_, path)| !path.iter().any(|part| part == "compat"));
        let (is_hardware, remedy) = match code {
            CUresult::CUDA_SUCCESS if !self.gpus.is_empty() => return None,
            // `require` names the stub.
            CUresult::CUDA_ERROR_STUB_LIBRARY => return None,
            CUresult::CUDA_ERROR_SYSTEM_DRIVER_MISMATCH => {
                (is_hosts, "libcuda and the kernel's driver have different versions")
            }
            CUresult::CUDA_ERROR_SYSTEM_NOT_READY => (true, "check nvidia-fabricmanager"),
            // A container without /dev/nvidia-uvm gets this too.
            CUresult::CUDA_ERROR_UNKNOWN => (false, "check `nvidia-smi`, `dmesg` and /dev/nvidia-uvm"),
            _ => (is_hardware_error(code), "check `nvidia-smi` and CUDA_VISIBLE_DEVICES"),
        };
        Some(Problem { message: format!("no GPU is usable ({code:?}); {remedy}"), is_hardware })
    }

    fn libraries_newer_than_driver(&self) -> impl Iterator<Item = String> {
        let driver = self.found(Library::Driver).map(|(version, _)| version);
        self.libraries.iter().filter_map(move |(library, found)| {
            let ((version, path), driver) = (found.as_ref().ok()?, driver?);
            (library.cuda_major(version) > driver.0[0]).then(|| {
                format!(
                    "{} is of CUDA {}, and the driver runs up to CUDA {driver}; upgrade the driver, or put the libraries of CUDA {} first on LD_LIBRARY_PATH",
                    path.display(),
                    library.cuda_major(version),
                    driver.0[0]
                )
            })
        })
    }

    fn gpus_without_compiler(&self) -> Option<String> {
        let (version, path) = self.found(Library::Nvrtc)?;
        let is_supported =
            |architecture| architecture >= OLDEST_ARCHITECTURE && self.compiled_for.contains(&architecture);
        let (gpu, architecture) = self.gpus.iter().find(|&&(_, architecture)| !is_supported(architecture))?;
        let remedy = match *architecture {
            ..OLDEST_ARCHITECTURE => format!("rankproof needs sm_{OLDEST_ARCHITECTURE} or later"),
            _ if self.compiled_for.iter().all(|known| known > architecture) => "use the NVRTC of CUDA 12".into(),
            _ => "use a newer NVRTC".into(),
        };
        Some(format!(
            "{} (version {version}) cannot compile for {} (sm_{architecture}); {remedy}",
            path.display(),
            gpu.name
        ))
    }
}

fn architecture(ordinal: i32) -> u32 {
    let get = |attribute| {
        // SAFETY: the handle comes from the driver.
        result::device::get(ordinal).and_then(|gpu| unsafe { result::device::get_attribute(gpu, attribute) })
    };
    let [major, minor] = [
        Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
        Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
    ]
    .map(|attribute| get(attribute).unwrap_or(0) as u32);
    10 * major + minor
}

fn supported_architectures() -> Vec<u32> {
    let mut count = 0;
    // SAFETY: the second call writes as many numbers as the first one tells.
    unsafe {
        let _ = nvrtc::sys::nvrtcGetNumSupportedArchs(&mut count);
        let mut architectures = vec![0u32; count as usize];
        let _ = nvrtc::sys::nvrtcGetSupportedArchs(architectures.as_mut_ptr().cast());
        architectures
    }
}

/// Illegal and misaligned addresses are not among these, because a bug in a kernel causes them too.
fn is_hardware_error(code: CUresult) -> bool {
    use CUresult::*;
    matches!(
        code,
        CUDA_ERROR_ECC_UNCORRECTABLE
            | CUDA_ERROR_NVLINK_UNCORRECTABLE
            | CUDA_ERROR_CONTAINED
            | CUDA_ERROR_HARDWARE_STACK_ERROR
            | CUDA_ERROR_ILLEGAL_INSTRUCTION
            | CUDA_ERROR_INVALID_PC
            | CUDA_ERROR_LAUNCH_FAILED
            | CUDA_ERROR_UNKNOWN
    )
}

/// The hardware error that the visible GPU with this number has met, if any. Such an error stays with
/// a context, so this finds it even where cuBLAS or another library reported only its own failure.
pub fn hardware_error(ordinal: usize) -> Option<CUresult> {
    let error = CudaContext::new(ordinal).and_then(|context| context.synchronize()).err()?;
    is_hardware_error(error.0).then_some(error.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn healthy() -> Stack {
        let found = |library: Library, version: &[u32]| (library, Ok((Version(version.into()), library.name().into())));
        let gpu = |address: &str| PciGpu { address: address.into(), model: "a".into(), state: PciState::Open };
        let identity = Identity { uuid: "GPU-1".into(), name: "Model A".into(), pci_address: "1".into() };
        Stack {
            libraries: vec![
                found(Library::Driver, &[13, 0]),
                found(Library::Nvrtc, &[13, 0]),
                found(Library::Cufft, &[12, 0, 0]),
            ],
            driver_start: Some(CUresult::CUDA_SUCCESS),
            gpus: vec![(identity.clone(), 90), (identity, 90)],
            compiled_for: vec![75, 90],
            on_bus: vec![gpu("1"), gpu("2")],
            is_filtered: false,
        }
    }

    /// For each problem after `change`: whether the host is at fault.
    fn blames(expected: Option<usize>, change: impl FnOnce(&mut Stack)) -> Vec<bool> {
        let mut stack = healthy();
        change(&mut stack);
        stack.problems(expected).iter().map(|problem| problem.is_hardware).collect()
    }

    #[test]
    fn versions_that_do_not_fit_are_faults_of_the_set_up() {
        assert_eq!(blames(Some(2), |_| {}), [false; 0]);
        assert_eq!(blames(None, |stack| stack.libraries[0].1 = Ok((Version(vec![12, 8]), "".into()))), [false; 2]);
        for architecture in [61, 70, 100] {
            assert_eq!(blames(None, |stack| stack.gpus[1].1 = architecture), [false]);
        }
    }

    #[test]
    fn a_gpu_without_a_driver_is_the_hosts_fault_unless_it_is_another_card() {
        let dead = || PciState::Dead("no driver has it".into());
        assert_eq!(blames(None, |stack| stack.on_bus[1].state = dead()), [true]);
        assert_eq!(
            blames(None, |stack| (stack.on_bus[1].state, stack.on_bus[1].model) = (dead(), "b".into())),
            [false; 0]
        );
    }

    #[test]
    fn a_driver_that_does_not_start_is_the_hosts_fault_unless_the_gpus_are_only_hidden() {
        let after = |code| blames(None, |stack| (stack.driver_start, stack.gpus) = (Some(code), Vec::new()));
        assert_eq!(after(CUresult::CUDA_ERROR_SYSTEM_DRIVER_MISMATCH), [true]);
        assert_eq!(after(CUresult::CUDA_ERROR_ECC_UNCORRECTABLE), [true]);
        assert_eq!(after(CUresult::CUDA_ERROR_NO_DEVICE), [false]);
    }

    #[test]
    fn a_gpu_is_lost_only_if_nothing_hides_it() {
        let with_one_visible = |change: fn(&mut Stack)| {
            blames(Some(2), |stack| {
                stack.gpus.pop();
                change(stack);
            })
        };
        assert_eq!(with_one_visible(|_| {}), [true]);
        assert_eq!(with_one_visible(|stack| stack.is_filtered = true), [false; 0]);
        assert_eq!(with_one_visible(|stack| stack.on_bus[1].state = PciState::Hidden), [false; 0]);
        assert_eq!(with_one_visible(|stack| (stack.is_filtered, _) = (true, stack.on_bus.pop())), [true]);
    }
}
