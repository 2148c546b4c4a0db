//! Starting ranks on this host, and telling whether a launcher has done so already.

use std::env;
use std::ffi::OsStr;
use std::os::unix::process::{CommandExt, parent_id};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::World;

/// Variables in which launchers give a process its rank. A Slurm batch script or prolog has none.
const RANK_VARIABLES: [&str; 3] = ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"];
const UNBOUND_VARIABLE: &str = "RANKPROOF_UNBOUND";
const SIZE_VARIABLES: [&str; 3] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"];
/// A launcher that sees these starts its ranks on the scheduler's hosts, or within its slots.
const SCHEDULER_PREFIXES: [&str; 7] = ["SLURM_", "PBS_", "LSB_", "LSF_", "SGE_", "PE_HOSTFILE", "HYDRA_HOST_FILE"];

/// The rank that a launcher gave this process, if one started it.
pub fn launcher_rank() -> Option<usize> {
    RANK_VARIABLES.iter().find_map(|name| env::var(name).ok()?.parse().ok())
}

/// The number of ranks that a launcher says it started.
pub fn launcher_size() -> Option<usize> {
    SIZE_VARIABLES.iter().find_map(|name| env::var(name).ok()?.parse().ok())
}

/// Whether [`command`] started this process, which then has to place itself.
pub fn is_unbound() -> bool {
    env::var_os(UNBOUND_VARIABLE).is_some()
}

/// The launcher that belongs to the MPI library in use, unless `$RANKPROOF_MPIEXEC` names one.
///
/// It is looked for beside the library first, because a prolog has no modules on its `PATH`.
pub fn launcher() -> PathBuf {
    let beside_library =
        World::library_path().and_then(|library| Some(library.parent()?.parent()?.join("bin/mpiexec")));
    let flavour = if World::library().starts_with("Open MPI") { "openmpi" } else { "mpich" };
    // Debian keeps its MPIs side by side, under these names.
    let of_debian = PathBuf::from(format!("/usr/bin/mpiexec.{flavour}"));
    let found = beside_library.into_iter().chain([of_debian]).find(|path| path.is_file());
    env::var_os("RANKPROOF_MPIEXEC").map(PathBuf::from).or(found).unwrap_or_else(|| "mpiexec".into())
}

/// If Open MPI's launcher is this process's parent, has it killed unless it ends within five seconds.
///
/// Once its ranks have failed, it waits without end for the daemon of a host that was cut off.
pub fn limit_launchers_life() {
    const LAUNCHERS: [&str; 4] = ["mpirun", "mpiexec", "orterun", "prterun"];
    const WAIT_THEN_KILL: &str = "for tenth in $(seq 50); do sleep 0.1; kill -0 $0 || exit; done; kill -KILL $0";
    let parent = parent_id().to_string();
    let name = std::fs::read_to_string(format!("/proc/{parent}/comm")).unwrap_or_default();
    if LAUNCHERS.iter().any(|launcher| name.starts_with(launcher)) {
        // In a group of its own, it outlives this rank.
        let mut watcher = Command::new("/bin/sh");
        watcher.args(["-c", WAIT_THEN_KILL, &parent]).process_group(0);
        let _ = watcher.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    }
}

/// The command that runs `ranks` copies of `program` on this host, unbound, even as root and with
/// more ranks than cores.
pub fn command(ranks: usize, program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(launcher());
    for (name, _) in env::vars_os() {
        if SCHEDULER_PREFIXES.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
            command.env_remove(name);
        }
    }
    if env::var_os("PATH").is_none() {
        command.env("PATH", "/usr/bin:/bin");
    }
    if World::library().starts_with("Open MPI") {
        command.args(["--allow-run-as-root", "--oversubscribe", "--host", &format!("localhost:{ranks}")]);
        // Ranks on one host need only shared memory: probing for fabrics takes time, and a
        // container may have no ssh and forbid copies between processes.
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let settings = [
            ("OMPI_MCA_pml", "ob1"),
            ("OMPI_MCA_btl", "^tcp,openib,ofi,uct,usnic"),
            ("OMPI_MCA_osc", "sm"),
            ("OMPI_MCA_btl_vader_single_copy_mechanism", "none"),
            ("OMPI_MCA_mpi_yield_when_idle", if ranks > cores { "1" } else { "0" }),
        ];
        // Version 5 has another launcher, which knows neither of these.
        let of_version_4 = [("OMPI_MCA_plm", "isolated"), ("OMPI_MCA_orte_execute_quiet", "1")];
        let of_version_4 = of_version_4.into_iter().filter(|_| World::library().starts_with("Open MPI v4"));
        command.envs(settings.into_iter().chain(of_version_4).filter(|(name, _)| env::var_os(name).is_none()));
    }
    command.env(UNBOUND_VARIABLE, "1").args(["--bind-to", "none", "-n", &ranks.to_string()]).arg(program);
    command
}
