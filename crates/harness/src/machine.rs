//! Gives a rank its GPUs and threads, and describes them.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use rankproof_gpu::{Device, Library};
use rankproof_ranks::{Group, World, placement};
use rankproof_report::{Gpu, Rank};
use sysinfo::{CpuRefreshKind, System};

use crate::{Backend, Site};

/// Opens this rank's GPUs, if a backend needs any, and sizes the global rayon pool to its share of
/// the node's cores, unless `RAYON_NUM_THREADS` does. Collective, and once in a process.
pub fn claim(group: &Group, backends: &[Backend], gpus_per_rank: usize, seed: u64) -> Result<Site> {
    let node = group.node();
    let threads = placement::thread_count(&node);
    if std::env::var_os("RAYON_NUM_THREADS").is_none() {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build_global()?;
    }
    let uses_gpu = backends.iter().any(|backend| backend.uses_gpu());
    let devices = group.agree(if uses_gpu { open_gpus(node.rank(), gpus_per_rank) } else { Ok(Vec::new()) })?;
    Ok(Site { group: group.clone(), devices, backends: backends.to_vec(), seed })
}

fn open_gpus(node_rank: usize, per_rank: usize) -> Result<Vec<Device>> {
    let visible = Device::count().context("no GPU can be tested (to test without one, use `--backend cpu`)")?;
    Library::Nvrtc.require()?;
    let open = |ordinal| {
        let device = Device::open(ordinal).with_context(|| format!("GPU {ordinal}"))?;
        // SAFETY: the workloads order their streams themselves.
        unsafe { device.stream().context().disable_event_tracking() };
        Ok(device)
    };
    placement::gpu_ordinals(node_rank, per_rank, visible).map(open).collect()
}

/// Where each rank runs, on rank 0; the others get none. Collective.
pub fn describe_ranks(site: &Site) -> Result<Vec<Rank>> {
    let describe = |device: &Device| {
        let identity = device.identity()?;
        anyhow::Ok(Gpu { uuid: identity.uuid, name: identity.name, pci_address: identity.pci_address })
    };
    let gpus = site.group.agree(site.devices.iter().map(describe).collect())?;
    let own = Rank {
        rank: site.group.rank(),
        host: World::host(),
        cpu: cpu_model(),
        threads: rayon::current_num_threads(),
        gpus,
    };
    Ok(site.group.gather(&own).unwrap_or_default())
}

/// The versions of what this process has used so far.
pub fn stack() -> BTreeMap<String, String> {
    let in_use = Library::ALL.into_iter().filter(|library| library.is_in_use());
    let libraries = in_use.filter_map(|library| Some((library.name().into(), library.version().ok()?)));
    let build =
        format!("rankproof {}{}", env!("CARGO_PKG_VERSION"), if cfg!(debug_assertions) { " (debug)" } else { "" });
    let others = [("build", build), ("mpi", World::library()), ("cpu", cpu_model())];
    let driver = Library::Driver.is_in_use().then(kernel_driver_version).flatten().map(|version| ("driver", version));
    libraries.chain(others.into_iter().chain(driver).map(|(name, version)| (name.into(), version))).collect()
}

fn kernel_driver_version() -> Option<String> {
    Some(std::fs::read_to_string("/sys/module/nvidia/version").ok()?.trim().into())
}

fn cpu_model() -> String {
    let mut system = System::new();
    system.refresh_cpu_list(CpuRefreshKind::nothing());
    system.cpus().first().map(|cpu| cpu.brand().trim().into()).unwrap_or_default()
}
