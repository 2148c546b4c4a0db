//! Mistakes in starting a job, after which it would test less than its user thinks.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;

use anyhow::{Result, bail, ensure};
use rankproof_gpu::Stack;
use rankproof_harness::BadInput;
use rankproof_ranks::{Group, Reduction, Transport, World, launch};
use rankproof_report::Rank;
use xxhash_rust::xxh3::xxh3_64;

use crate::options::Options;

/// The launcher of another MPI starts processes that each take themselves for the whole job.
pub fn one_world(world: &Group) -> Result<()> {
    match launch::launcher_size().filter(|&started| started > 1 && world.size() == 1) {
        Some(started) => bail!(
            "each rank is alone, though the launcher started {started}: use the launcher of {}, or with srun, the `--mpi=` that it was built for",
            World::library()
        ),
        None => Ok(()),
    }
}

/// Collective, in plain words, which another build still understands.
pub fn same_program(world: &Group, arguments: &[OsString], options: &Options) -> Result<()> {
    if world.size() == 1 {
        return Ok(());
    }
    // A program that may be run but not read is known by its version alone.
    let build = std::env::current_exe().and_then(std::fs::read).unwrap_or_else(|_| env!("CARGO_PKG_VERSION").into());
    let arguments = format!("{:?} {}", &arguments[1..], options.backend_list());
    let differences = [
        (xxh3_64(&build), "runs another build of rankproof than rank 0; install the same one on every host"),
        (
            xxh3_64(arguments.as_bytes()),
            "has other arguments than rank 0; give every rank the same ones, and the same RANKPROOF_BACKEND",
        ),
    ];
    for (own, difference) in differences {
        let mut of_root = [if world.is_root() { own } else { 0 }];
        world.reduce(&mut of_root, Reduction::Sum);
        let last_unlike = world.largest(if of_root == [own] { 0 } else { world.rank() });
        ensure!(last_unlike == 0, "rank {last_unlike} {difference}");
    }
    Ok(())
}

pub fn expected_ranks(options: &Options, ranks: usize) -> Result<()> {
    if let Some(injection) = options.inject.filter(|injection| injection.rank >= ranks) {
        bail!(BadInput(format!("--inject names rank {}, but the ranks are 0 to {}", injection.rank, ranks - 1)));
    }
    for (flag, expected) in [("--np", options.np.map(usize::from)), ("--expect-ranks", options.expect_ranks)] {
        if let Some(expected) = expected.filter(|&expected| expected != ranks) {
            bail!(
                "{flag} is {expected}, but the job has {ranks}; check the number of tasks that the launcher was given"
            );
        }
    }
    Ok(())
}

pub fn expected_gpus(options: &Options, ranks: &[Rank]) -> Result<()> {
    let Some(expected) = options.expect_gpus else { return Ok(()) };
    let mut by_host = BTreeMap::<_, BTreeSet<_>>::new();
    for rank in ranks {
        by_host.entry(&rank.host).or_default().extend(rank.gpus.iter().map(|gpu| &gpu.uuid));
    }
    match by_host.into_iter().find(|(_, gpus)| gpus.len() != expected) {
        Some((host, gpus)) => {
            bail!(
                "--expect-gpus is {expected}, but the ranks on {host} have {}; check `nvidia-smi` there, and start a rank for each GPU",
                gpus.len()
            )
        }
        None => Ok(()),
    }
}

/// The transport that all ranks use. An MPI that cannot say whether it is CUDA-aware is taken at the user's word.
pub fn transport(options: &Options, world: &Group, node: &Group, stack: &Stack) -> Result<Transport> {
    if stack.gpus.is_empty() {
        return Ok(Transport::Staged);
    }
    // With Slurm's `--gpus-per-task`, a rank cannot open the IPC handles of the others, and MPI would abort.
    let visible: BTreeSet<String> = stack.gpus.iter().map(|(gpu, _)| gpu.uuid.clone()).collect();
    let sees_others_gpus = node.all_gather(&visible).iter().all(|other| *other == visible);
    let is_aware = World::is_cuda_aware();
    let (any_refuses, any_doubts) =
        (world.any(is_aware == Some(false)), world.any(is_aware != Some(true) || !sees_others_gpus));
    match options.transport {
        Some(Transport::Device) if any_refuses => {
            bail!("{} is not CUDA-aware; use `--transport staged`", World::library())
        }
        Some(transport) => Ok(transport),
        None => Ok(if any_doubts { Transport::Staged } else { Transport::Device }),
    }
}
