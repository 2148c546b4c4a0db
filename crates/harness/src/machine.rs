//! Gives a rank its GPUs and threads, and describes them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use rankproof_gpu::{Device, Identity, Stack};
use rankproof_ranks::{Group, World, launch, placement};
use rankproof_report::{Gpu, Rank};
use sysinfo::{CpuRefreshKind, System};

use crate::{Placement, Share};

/// Opens this rank's GPUs, and sizes the global rayon pool to its share of the node's cores, unless
/// `RAYON_NUM_THREADS` does. Collective, and once in a process.
pub fn claim(group: &Group, gpus_per_rank: usize, seed: u64) -> Result<Placement> {
    let node = group.node();
    let devices = group.agree(open_gpus(node.rank(), gpus_per_rank))?;
    let identities = group.agree(identities(&devices))?;
    if let ([only], true) = (&identities[..], launch::is_unbound()) {
        placement::move_near(&only.pci_address);
    }
    let threads = placement::thread_count(&node);
    if std::env::var_os("RAYON_NUM_THREADS").is_none() {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build_global()?;
    }

    // Each rank may see its own GPU as number 0, so only the UUID tells who shares one.
    let uuids: Vec<String> = identities.into_iter().map(|gpu| gpu.uuid).collect();
    let of_node = node.all_gather(&uuids);
    let shares = |other: &&Vec<String>| other.iter().any(|uuid| uuids.contains(uuid));
    let on_gpu = Share {
        index: of_node[..node.rank()].iter().filter(shares).count(),
        count: of_node.iter().filter(shares).count().max(1),
    };
    let on_node = Share { index: node.rank(), count: node.size() };
    Ok(Placement { group: group.clone(), devices, seed, on_node, on_gpu })
}

fn open_gpus(node_rank: usize, per_rank: usize) -> Result<Vec<Device>> {
    let visible = if per_rank == 0 { 0 } else { Device::count()? };
    let open = |ordinal| {
        let device = Device::open(ordinal).with_context(|| format!("GPU {ordinal}"))?;
        // SAFETY: the workloads order their streams themselves.
        unsafe { device.stream().context().disable_event_tracking() };
        Ok(device)
    };
    placement::gpu_ordinals(node_rank, per_rank, visible).map(open).collect()
}

fn identities(devices: &[Device]) -> Result<Vec<Identity>> {
    Ok(devices.iter().map(Device::identity).collect::<Result<_, _>>()?)
}

fn as_gpu(identity: &Identity) -> Gpu {
    let Identity { uuid, name, pci_address } = identity.clone();
    Gpu { uuid, name, pci_address, index: identity.index(), serial: identity.serial(), busy: false }
}

/// The name of this host: `RANKPROOF_HOST`, or else the system's.
pub fn host_name() -> String {
    let given = std::env::var("RANKPROOF_HOST").ok().filter(|name| !name.is_empty());
    given.or_else(|| System::host_name().ok()).unwrap_or_default()
}

/// What is known of a rank in this process before it has claimed anything.
pub fn bare_rank(rank: usize) -> Rank {
    Rank { rank, host: host_name(), cpu: cpu_model(), ..Rank::default() }
}

/// Where each rank runs, and with which versions, on rank 0; the others get none. Collective.
pub fn describe_ranks(placement: &Placement, stack: &Stack) -> Result<Vec<Rank>> {
    // Every rank has opened its GPUs by now, so any further process is from outside the job.
    let describe = |gpu: &Identity| Gpu { busy: gpu.process_count() > Some(placement.on_gpu.count), ..as_gpu(gpu) };
    let own = Rank {
        threads: rayon::current_num_threads(),
        gpus: placement.group.agree(identities(&placement.devices))?.iter().map(describe).collect(),
        shares_gpu: placement.on_gpu.count > 1,
        stack: versions(stack),
        ..bare_rank(placement.group.rank())
    };
    Ok(placement.group.gather(&own).unwrap_or_default())
}

/// For a program that is not ours: a rank for every so many of this host's GPUs, or one if it has none.
pub fn ranks_for_gpus(stack: &Stack, gpus_per_rank: usize) -> Vec<Rank> {
    let gpus: Vec<Gpu> = stack.gpus.iter().map(|(gpu, _)| as_gpu(gpu)).collect();
    let shares = gpus.chunks(gpus_per_rank.max(1)).chain(gpus.is_empty().then_some(&[][..]));
    shares
        .enumerate()
        .map(|(rank, gpus)| Rank { gpus: gpus.into(), stack: versions(stack), ..bare_rank(rank) })
        .collect()
}

/// For each host, the GPUs that some rank sees and none of `ranks` uses; on rank 0. Collective.
pub fn untested_gpus(group: &Group, stack: &Stack, ranks: &[Rank]) -> BTreeMap<String, Vec<Gpu>> {
    let visible: Vec<Gpu> = stack.gpus.iter().map(|(gpu, _)| as_gpu(gpu)).collect();
    let mut known: BTreeSet<String> = ranks.iter().flat_map(|rank| &rank.gpus).map(|gpu| gpu.uuid.clone()).collect();
    let mut untested = BTreeMap::<_, Vec<_>>::new();
    for (rank, visible) in ranks.iter().zip(group.gather(&visible).unwrap_or_default()) {
        for gpu in visible.into_iter().filter(|gpu| known.insert(gpu.uuid.clone())) {
            untested.entry(rank.host.clone()).or_default().push(gpu);
        }
    }
    untested
}

fn versions(stack: &Stack) -> BTreeMap<String, String> {
    let libraries = stack
        .libraries
        .iter()
        .filter_map(|(library, found)| Some((library.name(), found.as_ref().ok()?.0.to_string())));
    let build =
        format!("rankproof {}{}", env!("CARGO_PKG_VERSION"), if cfg!(debug_assertions) { " (debug)" } else { "" });
    let driver = stack.driver_start.and_then(|_| kernel_driver_version()).map(|version| ("driver", version));
    let all = libraries.chain([("build", build), ("mpi", World::library())]).chain(driver);
    all.map(|(name, version)| (name.into(), version)).collect()
}

fn kernel_driver_version() -> Option<String> {
    Some(std::fs::read_to_string("/sys/module/nvidia/version").ok()?.trim().into())
}

fn cpu_model() -> String {
    let Ok(mut system) = System::new() else { return String::new() };
    system.refresh_cpu_list(CpuRefreshKind::nothing());
    system.cpus().first().map(|cpu| cpu.brand().trim().into()).unwrap_or_default()
}
