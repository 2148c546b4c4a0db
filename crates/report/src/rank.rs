use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Backend;

/// Where one rank ran.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Rank {
    /// Its number.
    pub rank: usize,
    /// The name of its host.
    pub host: String,
    /// The model of that host's CPU.
    pub cpu: String,
    /// Its CPU threads.
    pub threads: usize,
    /// The GPUs that it tested.
    pub gpus: Vec<Gpu>,
    /// Whether another rank used one of them too.
    pub shares_gpu: bool,
    /// The versions of its driver, CUDA libraries, MPI and build.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub stack: BTreeMap<String, String>,
}

/// One GPU.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Gpu {
    /// As `nvidia-smi -L` prints it.
    pub uuid: String,
    /// The model.
    pub name: String,
    /// Domain, bus, device and function.
    pub pci_address: String,
    /// Its number in `nvidia-smi`, where NVML tells it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index: Option<u32>,
    /// The number on its board, where NVML tells it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub serial: Option<String>,
    /// Whether a process from outside the job was using it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub busy: bool,
}

impl Gpu {
    /// What an operator on its host calls it.
    pub fn title(&self) -> String {
        self.index.map_or_else(|| format!("GPU at {}", self.pci_address), |index| format!("GPU {index}"))
    }

    /// The same, with what its vendor calls it.
    pub fn title_with_serial(&self) -> String {
        self.serial.as_ref().map_or_else(|| self.title(), |serial| format!("{}, serial {serial}", self.title()))
    }
}

impl Rank {
    /// The model that computes `backend`, and how many GPUs or threads of it.
    pub fn processor(&self, backend: Backend) -> (&str, usize) {
        match self.gpus.first().filter(|_| backend.uses_gpu()) {
            Some(gpu) => (&gpu.name, self.gpus.len()),
            None => (&self.cpu, self.threads),
        }
    }

    /// Whether nothing else used its GPUs, so that their times tell of the GPUs.
    pub fn has_gpus_to_itself(&self) -> bool {
        !self.gpus.is_empty() && !self.shares_gpu && !self.gpus.iter().any(|gpu| gpu.busy)
    }
}

/// The sets of ranks that run `backend` on the same model of processor, and as many of them.
pub fn like_ranks(ranks: &[Rank], backend: Backend) -> Vec<Vec<usize>> {
    let mut by_model = BTreeMap::<_, Vec<usize>>::new();
    for (number, rank) in ranks.iter().enumerate() {
        by_model.entry(rank.processor(backend)).or_default().push(number);
    }
    by_model.into_values().collect()
}

/// The places in `ranks` of each host's ranks. The hosts are in the order of their first ranks.
pub fn ranks_by_host(ranks: &[Rank]) -> Vec<Vec<usize>> {
    let mut by_host = BTreeMap::<_, Vec<usize>>::new();
    for (place, rank) in ranks.iter().enumerate() {
        by_host.entry(&rank.host).or_default().push(place);
    }
    let mut hosts: Vec<_> = by_host.into_values().collect();
    hosts.sort_unstable();
    hosts
}
