use std::io::{self, Write};
use std::process::Command;

use anyhow::{Context, Result};
use rankproof_gpu::{Identity, Library, cache_folder};
use rankproof_ranks::{World, launch};
use rankproof_report::Verdict;

/// 0 if `rankproof run` has all that it needs on this host.
pub fn execute() -> u8 {
    let gpus = Identity::visible();
    let mut needed = vec![("MPI", Ok(mpi_library())), ("launcher", launcher())];
    needed.extend(Library::ALL.map(|library| {
        (library.name(), library.version().map(|version| format!("version {version}")).map_err(Into::into))
    }));
    match &gpus {
        Ok(gpus) => needed
            .extend(gpus.iter().map(|gpu| ("GPU", Ok(format!("{}, {} at {}", gpu.name, gpu.uuid, gpu.pci_address))))),
        Err(error) => needed.push(("GPU", Err(error.clone().into()))),
    }
    let telemetry = gpus.iter().flatten().take(1).map(|gpu| ("NVML", telemetry(gpu)));
    let optional: Vec<_> = telemetry.chain([("kernel cache", kernel_cache())]).collect();

    let is_ready = needed.iter().all(|(_, found)| found.is_ok());
    let rows = needed.iter().map(|row| (row, "MISSING")).chain(optional.iter().map(|row| (row, "absent")));
    let mut text = String::new();
    for ((name, found), if_not) in rows {
        let (state, detail) =
            found.as_ref().map_or_else(|error| (if_not, format!("{error:#}")), |detail| ("found", detail.clone()));
        text += &format!("{state:8}{name:14}{detail}\n");
    }
    text += if is_ready {
        "`rankproof run` can test this host.\n"
    } else {
        "`rankproof run` cannot test this host's GPUs; `--backend cpu` needs only MPI.\n"
    };
    let _ = io::stdout().write_all(text.as_bytes());
    if is_ready { Verdict::Pass } else { Verdict::Error }.exit_status()
}

fn mpi_library() -> String {
    World::library_path().map_or_else(World::library, |path| format!("{}, {}", World::library(), path.display()))
}

fn launcher() -> Result<String> {
    let path = launch::launcher();
    let remedy = || format!("cannot start {}; install MPI's launcher, or name it in RANKPROOF_MPIEXEC", path.display());
    Command::new(&path).arg("--version").output().with_context(remedy)?;
    Ok(path.display().to_string())
}

fn telemetry(gpu: &Identity) -> Result<String> {
    let readings =
        gpu.telemetry().context("slow GPUs will be named without their clocks; libnvidia-ml comes with the driver")?;
    Ok(readings.iter().map(|(name, value)| format!("{name} {value}")).collect::<Vec<_>>().join(", "))
}

fn kernel_cache() -> Result<String> {
    const REMEDY: &str = "every run will compile its kernels again; name a writable folder in RANKPROOF_CACHE";
    let folder = cache_folder().context(REMEDY)?;
    std::fs::create_dir_all(&folder).and_then(|()| tempfile::tempfile_in(&folder)).context(REMEDY)?;
    Ok(folder.display().to_string())
}
