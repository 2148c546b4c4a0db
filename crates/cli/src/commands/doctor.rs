use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use rankproof_gpu::{Identity, Library, Stack, Version, cache_folder};
use rankproof_ranks::{World, launch};
use rankproof_report::Verdict;
use rankproof_report::text::one_line;

/// 0 if `rankproof run` has all that it needs on this host.
pub fn execute() -> u8 {
    let stack = Stack::inspect(&Library::ALL);
    let mut rows = vec![("found", "MPI", mpi_library())];
    // One rank needs no launcher.
    rows.push(row("launcher", launcher(), if stack.gpus.len() > 1 { "MISSING" } else { "absent" }));
    let describe = |(version, path): (Version, PathBuf)| format!("version {version}, {}", path.display());
    for (library, found) in &stack.libraries {
        rows.push(row(library.name(), found.clone().map(describe).map_err(Into::into), "MISSING"));
    }
    rows.push(row("libnccl", rankproof_fabric::find_nccl().map(describe), "absent"));
    for (gpu, architecture) in &stack.gpus {
        rows.push(("found", "GPU", format!("{} (sm_{architecture}), {} at {}", gpu.name, gpu.uuid, gpu.pci_address)));
    }
    if stack.gpus.is_empty() {
        rows.push(("MISSING", "GPU", "CUDA shows none".into()));
    }
    if stack.gpus.iter().any(|(gpu, _)| gpu.is_mig_instance()) {
        rows.push((
            "note",
            "MIG",
            "only the instances above are tested; before driver 570, a process sees just one".into(),
        ));
    }
    rows.extend(stack.gpus.first().map(|(gpu, _)| row("NVML", telemetry(gpu), "absent")));
    rows.push(row("kernel cache", kernel_cache(), "absent"));
    for problem in stack.problems(None) {
        if rows.iter().all(|(_, _, detail)| *detail != problem.message) {
            rows.push(("PROBLEM", if problem.is_hardware { "host" } else { "set-up" }, problem.message));
        }
    }

    let is_ready = rows.iter().all(|(state, ..)| !["MISSING", "PROBLEM"].contains(state));
    let mut text: String =
        rows.iter().map(|(state, name, detail)| format!("{state:8}{name:14}{}\n", one_line(detail))).collect();
    text += if is_ready {
        "`rankproof run` can test this host.\n"
    } else {
        "`rankproof run` cannot test this host's GPUs; `--backend cpu` needs only MPI.\n"
    };
    let _ = io::stdout().write_all(text.as_bytes());
    if is_ready { Verdict::Pass } else { Verdict::Error }.exit_status()
}

/// A state, a name and the details.
fn row(name: &'static str, found: Result<String>, if_not: &'static str) -> (&'static str, &'static str, String) {
    found.map_or_else(|error| (if_not, name, format!("{error:#}")), |detail| ("found", name, detail))
}

fn mpi_library() -> String {
    World::library_path().map_or_else(World::library, |path| format!("{}, {}", World::library(), path.display()))
}

fn launcher() -> Result<String> {
    let path = launch::launcher();
    let remedy = || format!("cannot start {}; install MPI's launcher, or name it in RANKPROOF_MPIEXEC", path.display());
    Command::new(&path).arg("--version").stdin(Stdio::null()).output().with_context(remedy)?;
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
