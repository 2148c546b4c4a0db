//! The NVIDIA GPUs that the kernel sees, whether or not CUDA does.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use rustix::io::Errno;

const NVIDIA: &str = "0x10de";
/// The PCI classes of VGA and 3-D controllers. NVSwitches and audio functions have others.
const GPU_CLASSES: [&str; 2] = ["0x0300", "0x0302"];

/// An NVIDIA GPU on the PCI bus.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PciGpu {
    /// Domain, bus, device and function.
    pub address: String,
    /// The PCI device id, which tells the model.
    pub model: String,
    /// What this process can do with it.
    pub state: PciState,
}

/// What a process can do with a [`PciGpu`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PciState {
    /// Its device file opens.
    Open,
    /// A container or a scheduler keeps it from this process, or its device file is yet to be made.
    Hidden,
    /// No working driver has it, for this reason.
    Dead(String),
}

impl PciGpu {
    /// The GPUs of the system whose `sys`, `proc` and `dev` lie in `root`, except those that are set aside
    /// for virtual machines. `in_use` lists the addresses of GPUs that are known to work.
    pub fn all(root: &Path, in_use: &[&str]) -> Vec<Self> {
        let devices = fs::read_dir(root.join("sys/bus/pci/devices")).into_iter().flatten().flatten();
        let describe = |device: fs::DirEntry| {
            let read = |name| fs::read_to_string(device.path().join(name)).unwrap_or_default().trim().to_string();
            let is_gpu = read("vendor") == NVIDIA && GPU_CLASSES.iter().any(|class| read("class").starts_with(class));
            let address = is_gpu.then(|| device.file_name().display().to_string())?;
            let driver = device.path().join("driver").read_link().ok();
            let state = match driver.as_deref().and_then(|driver| driver.file_name()?.to_str()) {
                _ if in_use.contains(&address.as_str()) => PciState::Open,
                Some("nvidia") => state_of_device_file(root, &address),
                Some("nouveau") => PciState::Dead("nouveau has it, and not NVIDIA's driver".into()),
                Some(_) => return None,
                None => PciState::Dead("no driver has it".into()),
            };
            Some(Self { address, model: read("device"), state })
        };
        let mut gpus: Vec<Self> = devices.filter_map(describe).collect();
        gpus.sort_by(|left, right| left.address.cmp(&right.address));
        gpus
    }
}

fn state_of_device_file(root: &Path, address: &str) -> PciState {
    let information = fs::read_to_string(root.join("proc/driver/nvidia/gpus").join(address).join("information"));
    let minor = information.iter().flat_map(|text| text.lines()).find_map(|line| line.strip_prefix("Device Minor:"));
    minor.map_or(PciState::Hidden, |minor| state_after(File::open(root.join(format!("dev/nvidia{}", minor.trim())))))
}

/// The driver answers with an I/O error where it could not start the GPU, or has lost it.
fn state_after(opening: io::Result<File>) -> PciState {
    match opening {
        Ok(_) => PciState::Open,
        Err(error) if Errno::from_io_error(&error) == Some(Errno::IO) => {
            PciState::Dead("the driver cannot start it (I/O error)".into())
        }
        Err(_) => PciState::Hidden,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_gpu_gets_its_state_and_other_devices_are_left_out() {
        let root = tempfile::tempdir().unwrap();
        let add = |address: &str, class: &str, driver: Option<&str>| {
            let folder = root.path().join("sys/bus/pci/devices").join(address);
            fs::create_dir_all(&folder).unwrap();
            for (name, text) in [("vendor", NVIDIA), ("class", class), ("device", "0x2330")] {
                fs::write(folder.join(name), format!("{text}\n")).unwrap();
            }
            if let Some(driver) = driver {
                std::os::unix::fs::symlink(format!("../{driver}"), folder.join("driver")).unwrap();
            }
        };
        add("1", "0x030200", Some("nvidia"));
        add("2", "0x030200", Some("nvidia"));
        add("3", "0x030200", None);
        add("4", "0x030200", Some("vfio-pci"));
        add("5", "0x068000", None);
        for (file, text) in [("proc/driver/nvidia/gpus/1/information", "Device Minor: \t 4\n"), ("dev/nvidia4", "")] {
            fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
            fs::write(root.path().join(file), text).unwrap();
        }
        let states: Vec<_> = PciGpu::all(root.path(), &[]).into_iter().map(|gpu| gpu.state).collect();
        assert_eq!(states, [PciState::Open, PciState::Hidden, PciState::Dead("no driver has it".into())]);
    }

    #[test]
    fn only_an_io_error_means_a_dead_gpu() {
        std::assert_matches!(state_after(Err(Errno::IO.into())), PciState::Dead(_));
        assert_eq!(state_after(Err(Errno::PERM.into())), PciState::Hidden);
    }
}
