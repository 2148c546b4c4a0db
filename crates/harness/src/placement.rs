use rankproof_gpu::Device;
use rankproof_ranks::Group;

use crate::Backend;

/// Where a workload runs.
#[derive(Clone)]
pub struct Placement {
    /// The ranks that share its cases.
    pub group: Group,
    /// This rank's GPUs. There is at least one if a backend needs it.
    pub devices: Vec<Device>,
    /// Seed of the generated data.
    pub seed: u64,
    /// This rank's place among the ranks of its host.
    pub on_node: Share,
    /// Its place among the ranks that use its first GPU.
    pub on_gpu: Share,
}

/// A rank's place among those that share some hardware.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    /// From 0.
    pub index: usize,
    /// How many share it.
    pub count: usize,
}

impl Share {
    pub(crate) const WHOLE: Self = Self { index: 0, count: 1 };
}

impl Placement {
    /// This rank's first GPU.
    pub fn device(&self) -> &Device {
        self.devices.first().expect("a rank with a GPU backend has a GPU")
    }

    /// This rank's place among those that share the processor and the memory of `backend`.
    pub fn sharers(&self, backend: Backend) -> Share {
        if backend.uses_gpu() { self.on_gpu } else { self.on_node }
    }
}
