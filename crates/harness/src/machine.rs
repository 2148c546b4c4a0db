//! Gives a rank its GPUs and threads, and describes them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use rankproof_gpu::{Device, Identity, Library};
use rankproof_ranks::{Group, World, launch, placement};
use rankproof_report::{Gpu, Rank};
use sysinfo::{CpuRefreshKind, System};

use crate::{Backend, Site, Turn};

/// Opens this rank's GPUs, if a backend needs any, and sizes the global rayon pool to its share of
/// the node's cores, unless `RAYON_NUM_THREADS` does. Collective, and once in a process.
pub fn claim(group: &Group, backends: &[Backend], gpus_per_rank: usize, seed: u64) -> Result<Site> {
    let node = group.node();
    let uses_gpu = backends.iter().any(|backend| backend.uses_gpu());
    let devices = group.agree(if uses_gpu { open_gpus(node.rank(), gpus_per_rank) } else { Ok(Vec::new()) })?;
    let identities = group.agree(identities(&devices))?;
    if let ([only], true) = (&identities[..], launch::is_unbound()) {
        placement::move_near(&only.pci_address);
    }
    let threads = placement::thread_count(&node);
    if std::env::var_os("RAYON_NUM_THREADS").is_none() {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build_global()?;
    }

    // Each rank may see its own GPU as number 0, so only the UUID tells who shares one.
    let of_node = node.all_gather(&identities);
    let shares = |other: &&Vec<Gpu>| other.iter().any(|gpu| identities.iter().any(|own| own.uuid == gpu.uuid));
    let on_gpu = Turn {
        index: of_node[..node.rank()].iter().filter(shares).count(),
        count: of_node.iter().filter(shares).count().max(1),
    };
    let on_node = Turn { index: node.rank(), count: node.size() };
    Ok(Site { group: group.clone(), devices, backends: backends.to_vec(), seed, on_node, on_gpu })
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

fn as_gpu(Identity { uuid, name, pci_address }: Identity) -> Gpu {
    Gpu { uuid, name, pci_address }
}

fn identities(devices: &[Device]) -> Result<Vec<Gpu>> {
    devices.iter().map(|device| Ok(as_gpu(device.identity()?))).collect()
}

/// What is known of a rank in this process before it has claimed anything.
pub fn bare_rank(rank: usize) -> Rank {
    Rank {
        rank,
        host: System::host_name().unwrap_or_default(),
        cpu: cpu_model(),
        threads: 0,
        gpus: Vec::new(),
        shares_gpu: false,
    }
}

/// Where each rank runs, on rank 0; the others get none. Collective.
pub fn describe_ranks(site: &Site) -> Result<Vec<Rank>> {
    let gpus = site.group.agree(identities(&site.devices))?;
    let own = Rank {
        threads: rayon::current_num_threads(),
        gpus,
        shares_gpu: site.on_gpu.count > 1,
        ..bare_rank(site.group.rank())
    };
    Ok(site.group.gather(&own).unwrap_or_default())
}

/// For each host, the GPUs that some rank sees and none of `ranks` uses; on rank 0. Collective.
pub fn untested_gpus(site: &Site, ranks: &[Rank]) -> Result<BTreeMap<String, Vec<Gpu>>> {
    let visible =
        if site.devices.is_empty() { Ok(Vec::new()) } else { Identity::visible().map_err(anyhow::Error::from) };
    let visible: Vec<Gpu> = site.group.agree(visible)?.into_iter().map(as_gpu).collect();
    let mut known: BTreeSet<String> = ranks.iter().flat_map(|rank| &rank.gpus).map(|gpu| gpu.uuid.clone()).collect();
    let mut untested = BTreeMap::<_, Vec<_>>::new();
    for (rank, visible) in ranks.iter().zip(site.group.gather(&visible).unwrap_or_default()) {
        for gpu in visible.into_iter().filter(|gpu| known.insert(gpu.uuid.clone())) {
            untested.entry(rank.host.clone()).or_default().push(gpu);
        }
    }
    Ok(untested)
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
    let Ok(mut system) = System::new() else { return String::new() };
    system.refresh_cpu_list(CpuRefreshKind::nothing());
    system.cpus().first().map(|cpu| cpu.brand().trim().into()).unwrap_or_default()
}
