//! The tests of `rankproof-hardware` as cases. Each rank runs them on its own GPUs.

mod gpus;

use std::time::Duration;

use rankproof_gpu::Library;
use rankproof_hardware::{Planted, memory};

use crate::{Backend, Case, FaultKind};
pub(crate) use gpus::Gpus;

/// A test of single GPUs, with how far it goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HardwareTest {
    /// Patterns in all free memory, in the L2 cache and in shared memory.
    Memory(memory::Plan),
    /// Every instruction on every multiprocessor, on so many sets of data.
    Units(usize),
    /// cuBLAS's products in each type.
    Products,
    /// Full load for so long, or else until a round of a burn is over.
    Stress(Option<Duration>),
    /// Rates against nominal ones.
    Speed,
    /// NVML's counters, since the run began. If there has been no stress test, it runs a burst of one.
    Health,
}

impl HardwareTest {
    /// The least load on which health is judged.
    pub const BURST: Duration = Duration::from_millis(250);

    /// Its case on the first of `backends` that uses a GPU, if one does.
    pub(crate) fn case(self, backends: &[Backend]) -> Option<Case> {
        let (id, needs): (_, &[_]) = match self {
            Self::Memory(_) => ("memory/patterns", &[]),
            Self::Units(_) => ("units/instructions", &[]),
            Self::Products => ("units/cublas", &[Library::Cublas]),
            Self::Stress(_) => ("stress/load", &[Library::Cublas]),
            Self::Speed => ("speed/nominal", &[Library::Cublas]),
            Self::Health => ("health/counters", &[Library::Cublas]),
        };
        let backend = backends.iter().copied().find(|backend| backend.uses_gpu())?;
        Some(Case { needs, limit: None, ..Case::new(id, backend, "the whole GPU") })
    }

    /// What a fault of `--inject` becomes in this test, if it fits.
    pub(crate) fn planted(self, fault: FaultKind) -> Option<Planted> {
        match fault {
            FaultKind::Bitflip => Some(Planted::Bitflip),
            FaultKind::Slow if self == Self::Speed => Some(Planted::Slow),
            _ => None,
        }
    }
}
