//! A GPU's peak rates, from what it says of itself.

use rankproof_gpu::cudarc::driver::sys::CUdevice_attribute as Attribute;
use rankproof_gpu::{Device, Result};
use rankproof_report::hardware::{Limits, Path};

/// The dense f16 operations that a multiprocessor does in a cycle, by a word in the GPU's name. The architecture
/// does not tell, since the H20 and GeForce cards have slower tensor cores than others of theirs. Cards such as the
/// T4 and L4 are left out, because their power limit keeps them far from their peak.
const TENSOR_OPERATIONS: [(&[&str], f64); 4] = [
    (&["V100", "V100S"], 1024.0),
    (&["A100", "A800", "A30"], 2048.0),
    (&["H100", "H200", "H800", "GH200"], 4096.0),
    (&["B200", "GB200"], 8192.0),
];

/// What the nominal rates follow from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Model {
    /// As in "NVIDIA H100 80GB HBM3".
    pub name: String,
    /// How many multiprocessors it has.
    pub multiprocessors: usize,
    /// Their highest clock.
    pub multiprocessor_khz: usize,
    /// The width of the memory bus and its highest clock, unless the memory is the host's.
    pub memory_bits_and_khz: Option<(usize, usize)>,
    /// The lanes and the generation that GPU and slot allow, unless something else limits the link.
    pub pcie: Option<(u32, u32)>,
}

impl Model {
    pub(super) fn of(device: &Device, limits: &Limits, encrypts_transfers: bool) -> Result<Self> {
        let is_integrated = device.attribute(Attribute::CU_DEVICE_ATTRIBUTE_INTEGRATED)? != 0;
        let memory = (
            device.attribute(Attribute::CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH)?,
            device.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE)?,
        );
        Ok(Self {
            name: device.identity()?.name,
            multiprocessors: device.multiprocessors(),
            multiprocessor_khz: device.attribute(Attribute::CU_DEVICE_ATTRIBUTE_CLOCK_RATE)?,
            memory_bits_and_khz: (!is_integrated).then_some(memory),
            pcie: limits.pcie_lanes.zip(limits.pcie_generation).filter(|_| !is_integrated && !encrypts_transfers),
        })
    }

    /// Operations or bytes per second, if they are known.
    pub fn nominal_rate(&self, path: Path) -> Option<f64> {
        let rate = match path {
            // Data moves on both edges of the clock.
            Path::Memory => self.memory_bits_and_khz.map(|(bits, khz)| (bits / 8 * 2 * khz) as f64 * 1e3)?,
            Path::Tensor => {
                let is_named = |names: &[&str]| self.name.split([' ', '-']).any(|word| names.contains(&word));
                let (_, operations) = TENSOR_OPERATIONS.iter().find(|(names, _)| is_named(names))?;
                operations * (self.multiprocessors * self.multiprocessor_khz) as f64 * 1e3
            }
            Path::Upload | Path::Download => {
                // Each generation's transfers per second, less its line code.
                const LANE_BYTES_PER_SECOND: [f64; 6] = [0.25e9, 0.5e9, 0.985e9, 1.969e9, 3.938e9, 7.563e9];
                let (lanes, generation) = self.pcie?;
                f64::from(lanes) * LANE_BYTES_PER_SECOND.get((generation as usize).checked_sub(1)?)?
            }
        };
        (rate > 0.0).then_some(rate)
    }
}
