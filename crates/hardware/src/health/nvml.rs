use std::sync::Mutex;

use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::bitmasks::event::EventTypes;
use nvml_wrapper::enum_wrappers::device::{Clock, EccCounter, GpuVirtualizationMode, MemoryError, TemperatureSensor};
use nvml_wrapper::enum_wrappers::nv_link::ErrorCounter;
use nvml_wrapper::enums::device::SampleValue;
use nvml_wrapper::enums::event::XidError;
use nvml_wrapper::error::{NvmlError, nvml_try};
use nvml_wrapper::structs::device::FieldId;
use nvml_wrapper::sys_exports::field_id;
use nvml_wrapper::{Device, EventSet};
use nvml_wrapper_sys::bindings::{NVML_NVLINK_MAX_LINKS, nvmlEccSramErrorStatus_t};
use rankproof_gpu::Identity;
use rankproof_report::hardware::{ClockReason, Counters, Limits, Reading};

use super::Sensors;

/// Words in the names of cards, whose NVLinks need bridges. Other GPUs lie on boards that wire every link.
const CARD_NAMES: [&str; 7] = ["PCIE", "NVL", "RTX", "QUADRO", "TITAN", "A30", "A40"];

/// A GPU's sensors, through NVML. Without the library, or without this GPU in it, every value is `None`.
pub struct Nvml {
    gpu: Option<Device<'static>>,
    identity: Identity,
    xid_events: Option<Mutex<EventSet<'static>>>,
}

impl Nvml {
    /// Finds the GPU, and starts to listen for its Xid errors.
    pub fn open(identity: &Identity) -> Self {
        let gpu = identity.in_nvml().ok();
        let listen = |gpu: &Device<'static>| {
            gpu.register_events(EventTypes::CRITICAL_XID_ERROR, gpu.nvml().create_event_set().ok()?).ok()
        };
        Self { xid_events: gpu.as_ref().and_then(listen).map(Mutex::new), gpu, identity: identity.clone() }
    }

    /// NVML often gives the GPU's own width where its slot is narrower, so the kernel is asked too.
    fn slot_lanes(&self) -> Option<u32> {
        let path = format!("/sys/bus/pci/devices/{}/../max_link_width", self.identity.pci_address);
        std::fs::read_to_string(path).ok()?.trim().parse().ok().filter(|&lanes| lanes > 0)
    }
}

impl Sensors for Nvml {
    fn limits(&self) -> Limits {
        let Some(gpu) = &self.gpu else { return Limits::default() };
        // Beside a Grace CPU, the data goes over NVLink and PCIe has one lane.
        let uses_pcie = field(gpu, field_id::NVML_FI_DEV_C2C_LINK_COUNT).unwrap_or(0) == 0;
        let pcie = |limit: Result<u32, NvmlError>| limit.ok().filter(|&limit| uses_pcie && limit > 0);
        let name = gpu.name().unwrap_or_default().to_uppercase();
        Limits {
            watts: gpu.enforced_power_limit().ok().map(watts),
            default_watts: gpu.power_management_limit_default().ok().map(watts),
            multiprocessor_mhz: gpu.max_clock_info(Clock::SM).ok(),
            memory_mhz: gpu.max_clock_info(Clock::Memory).ok(),
            pcie_lanes: pcie(gpu.max_pcie_link_width()).map(|lanes| lanes.min(self.slot_lanes().unwrap_or(lanes))),
            pcie_generation: pcie(gpu.max_pcie_link_gen()),
            nvlinks_need_bridges: name.split([' ', '-']).any(|word| CARD_NAMES.contains(&word)),
        }
    }

    fn counters(&self) -> Counters {
        let Some(gpu) = &self.gpu else { return Counters::default() };
        let ecc = |kind| gpu.total_ecc_errors(kind, EccCounter::Volatile).ok();
        let flag = |id| field(gpu, id).map(|value| value != 0);
        let links = (0..NVML_NVLINK_MAX_LINKS).map(|link| gpu.link_wrapper_for(link));
        let (up, down): (Vec<_>, Vec<_>) =
            links.filter_map(|link| Some((link.is_active().ok()?, link))).partition(|(is_up, _)| *is_up);
        let kinds =
            [ErrorCounter::DlReplay, ErrorCounter::DlRecovery, ErrorCounter::DlCrcFlit, ErrorCounter::DlCrcData];
        let link_errors =
            up.iter().flat_map(|(_, link)| kinds.iter().filter_map(|&kind| link.error_counter(kind).ok()));
        let has_links = !up.is_empty() || !down.is_empty();
        Counters {
            uncorrectable_ecc_errors: ecc(MemoryError::Uncorrected),
            corrected_ecc_errors: ecc(MemoryError::Corrected),
            row_remap_failed: flag(field_id::NVML_FI_DEV_REMAPPED_FAILURE),
            row_remap_pending: flag(field_id::NVML_FI_DEV_REMAPPED_PENDING)
                .or_else(|| gpu.are_pages_pending_retired().ok()),
            sram_threshold_exceeded: sram_threshold_exceeded(gpu),
            recovery_action: field(gpu, field_id::NVML_FI_DEV_GET_GPU_RECOVERY_ACTION),
            pcie_replays: gpu.pcie_replay_counter().ok().map(u64::from),
            nvlinks_up: has_links.then_some(up.len() as u32),
            nvlinks_down: has_links.then_some(down.len() as u32),
            nvlink_errors: link_errors.reduce(u64::saturating_add),
        }
    }

    fn reading(&self) -> Reading {
        let Some(gpu) = &self.gpu else { return Reading::default() };
        // From Ampere on, `power_usage` is the mean over the last second.
        let milliwatts = field(gpu, field_id::NVML_FI_DEV_POWER_INSTANT).map(|milliwatts| milliwatts as u32);
        Reading {
            watts: milliwatts.or_else(|| gpu.power_usage().ok()).map(watts),
            celsius: gpu.temperature(TemperatureSensor::Gpu).ok(),
            multiprocessor_mhz: gpu.clock_info(Clock::SM).ok(),
            memory_mhz: gpu.clock_info(Clock::Memory).ok(),
            clock_reasons: gpu.current_throttle_reasons().ok().map(clock_reasons),
            pcie_lanes: gpu.current_pcie_link_width().ok().filter(|&lanes| lanes > 0),
            pcie_generation: gpu.current_pcie_link_gen().ok().filter(|&generation| generation > 0),
        }
    }

    fn take_xids(&self) -> Option<Vec<u64>> {
        /// A GPU that fails may report errors without end.
        const MOST_EVENTS: usize = 256;
        let events = self.xid_events.as_ref()?.lock().expect("no panic holds this lock");
        let queued = std::iter::from_fn(|| events.wait(0).ok()).take(MOST_EVENTS);
        Some(
            queued
                .filter_map(|event| if let Some(XidError::Value(xid)) = event.event_data { Some(xid) } else { None })
                .collect(),
        )
    }

    fn processes(&self) -> Option<usize> {
        self.identity.process_count()
    }

    fn is_partition(&self) -> bool {
        let is_virtual = |gpu: &Device| matches!(gpu.virtualization_mode(), Ok(GpuVirtualizationMode::Vgpu));
        self.identity.is_mig_instance() || self.gpu.as_ref().is_some_and(is_virtual)
    }

    fn encrypts_transfers(&self) -> bool {
        self.gpu.as_ref().is_some_and(|gpu| gpu.is_cc_enabled().unwrap_or(false))
    }
}

fn watts(milliwatts: u32) -> f64 {
    f64::from(milliwatts) / 1000.0
}

fn field(gpu: &Device, id: u32) -> Option<u64> {
    match gpu.field_values_for(&[FieldId(id)]).ok()?.pop()?.ok()?.value.ok()? {
        SampleValue::U32(value) => Some(value.into()),
        SampleValue::U64(value) => Some(value),
        SampleValue::I64(value) => value.try_into().ok(),
        SampleValue::F64(_) => None,
    }
}

/// nvml-wrapper lacks this call. It needs root.
fn sram_threshold_exceeded(gpu: &Device) -> Option<bool> {
    const VERSION_1: u32 = size_of::<nvmlEccSramErrorStatus_t>() as u32 | 1 << 24;
    let read = gpu.nvml().lib().nvmlDeviceGetSramEccErrorStatus.as_ref().ok()?;
    // SAFETY: the struct holds only integers, its version tells NVML its size, and the handle is live.
    unsafe {
        let mut status = nvmlEccSramErrorStatus_t { version: VERSION_1, ..std::mem::zeroed() };
        nvml_try(read(gpu.handle(), &mut status)).ok()?;
        Some(status.bThresholdExceeded != 0)
    }
}

fn clock_reasons(flags: ThrottleReasons) -> Vec<ClockReason> {
    let reasons = [
        (ThrottleReasons::APPLICATIONS_CLOCKS_SETTING, ClockReason::Setting),
        (ThrottleReasons::SW_POWER_CAP, ClockReason::PowerCap),
        (ThrottleReasons::HW_SLOWDOWN, ClockReason::HardwareSlowdown),
        (ThrottleReasons::SW_THERMAL_SLOWDOWN | ThrottleReasons::HW_THERMAL_SLOWDOWN, ClockReason::ThermalSlowdown),
        (ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN, ClockReason::PowerBrake),
    ];
    reasons.into_iter().filter(|(mask, _)| flags.intersects(*mask)).map(|(_, reason)| reason).collect()
}
