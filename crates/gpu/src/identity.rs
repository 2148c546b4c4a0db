use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::LazyLock;

use cudarc::driver::result::device;
use cudarc::driver::sys;
use nvml_wrapper::Nvml;
use nvml_wrapper::enum_wrappers::device::{Clock, EccCounter, MemoryError, TemperatureSensor};

use crate::{Device, During, Result};

const ACTION: &str = "identifying a GPU";

/// What tells one GPU from another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// The UUID of the GPU, written `GPU-…`, or of the MIG instance, written `MIG-…`.
    pub uuid: String,
    /// The model.
    pub name: String,
    /// Domain, bus, device and function.
    pub pci_address: String,
}

impl Identity {
    /// Every GPU that this process can see. None of them is opened.
    pub fn visible() -> Result<Vec<Self>> {
        (0..Device::count()?).map(Self::of).collect()
    }

    pub(crate) fn of(ordinal: usize) -> Result<Self> {
        let gpu = device::get(ordinal as i32).during(ACTION)?;
        let bytes = device::get_uuid(gpu).during(ACTION)?.bytes;
        let hex = format!("{:032x}", u128::from_be_bytes(bytemuck::cast(bytes)));
        let mut address = [0u8; 32];
        // SAFETY: the driver writes at most the length that it is given.
        unsafe { sys::cuDeviceGetPCIBusId(address.as_mut_ptr().cast(), address.len() as i32, gpu) }
            .result()
            .during(ACTION)?;
        let name = device::get_name(gpu).during(ACTION)?;
        let kind = if name.contains(" MIG ") { "MIG" } else { "GPU" };
        Ok(Self {
            uuid: format!("{kind}-{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]),
            name,
            pci_address: CStr::from_bytes_until_nul(&address).during(ACTION)?.to_string_lossy().to_lowercase(),
        })
    }

    /// Whether it is one slice of a GPU.
    pub fn is_mig_instance(&self) -> bool {
        self.uuid.starts_with("MIG-")
    }

    /// NVML's handle of the GPU. A MIG instance gets that of its whole GPU.
    pub fn in_nvml(&self) -> Result<nvml_wrapper::Device<'static>> {
        static NVML: LazyLock<Result<Nvml>> = LazyLock::new(|| Nvml::init().during("loading NVML"));
        NVML.as_ref()
            .map_err(Clone::clone)?
            .device_by_pci_bus_id(self.pci_address.as_str())
            .during("finding the GPU in NVML")
    }

    /// Its number in `nvidia-smi`, if NVML knows this very GPU.
    pub fn index(&self) -> Option<u32> {
        self.itself_in_nvml()?.index().ok()
    }

    /// The serial number of its board, if NVML tells it.
    pub fn serial(&self) -> Option<String> {
        self.itself_in_nvml()?.serial().ok()
    }

    fn itself_in_nvml(&self) -> Option<nvml_wrapper::Device<'static>> {
        self.in_nvml().ok().filter(|gpu| self.is_mig_instance() || gpu.uuid().is_ok_and(|uuid| uuid == self.uuid))
    }

    /// How many processes compute on it, if NVML tells. Under MPS, its server is one of them.
    pub fn process_count(&self) -> Option<usize> {
        let gpu = self.in_nvml().ok()?;
        let under_mps = gpu.mps_running_compute_processes().map_or(0, |processes| processes.len());
        Some(gpu.running_compute_processes().ok()?.len() + under_mps)
    }

    /// Clocks, temperature, power, throttle reasons and ECC counts, as far as NVML has them for this GPU.
    pub fn telemetry(&self) -> Result<BTreeMap<String, String>> {
        let gpu = self.in_nvml()?;
        let clock = |clock| Ok(format!("{} of {} MHz", gpu.clock_info(clock)?, gpu.max_clock_info(clock)?));
        let ecc = |kind| gpu.total_ecc_errors(kind, EccCounter::Volatile).map(|count| count.to_string());
        let throttling = gpu.current_throttle_reasons().map(|reasons| {
            let names: Vec<String> = reasons.iter_names().map(|(name, _)| name.to_lowercase()).collect();
            if names.is_empty() { "none".into() } else { names.join(" + ") }
        });
        let readings = [
            ("SM clock", clock(Clock::SM)),
            ("memory clock", clock(Clock::Memory)),
            ("temperature", gpu.temperature(TemperatureSensor::Gpu).map(|degrees| format!("{degrees} °C"))),
            ("power", gpu.power_usage().map(|milliwatts| format!("{} W", milliwatts / 1000))),
            ("throttle reasons", throttling),
            ("corrected ECC errors", ecc(MemoryError::Corrected)),
            ("uncorrected ECC errors", ecc(MemoryError::Uncorrected)),
        ];
        Ok(readings.into_iter().filter_map(|(name, reading)| Some((name.into(), reading.ok()?))).collect())
    }
}
