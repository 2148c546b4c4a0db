//! Starting ranks on this host, and telling whether a launcher has done so already.

use std::env;
use std::ffi::OsStr;
use std::os::unix::process::{CommandExt, parent_id};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::World;
pub use crate::private_network::spawn_without_network;

/// Variables in which launchers give a process its rank. A Slurm batch script or prolog has none.
const RANK_VARIABLES: [&str; 3] = ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"];
/// Open MPI's and MPICH's own launchers set these, and srun does not.
const MPIEXEC_VARIABLES: [&str; 2] = ["OMPI_COMM_WORLD_RANK", "MPI_LOCALRANKID"];
const UNBOUND_VARIABLE: &str = "RANKPROOF_UNBOUND";
const SIZE_VARIABLES: [&str; 3] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"];
/// With these, MPI would join the scheduler's job, or start its ranks on that job's hosts.
const SCHEDULER_PREFIXES: [&str; 9] =
    ["SLURM_", "PBS_", "LSB_", "LSF_", "SGE_", "PE_HOSTFILE", "HYDRA_HOST_FILE", "PMI_", "PMIX_"];

fn number_in(variables: &[&str]) -> Option<usize> {
    variables.iter().find_map(|name| env::var(name).ok()?.parse().ok())
}

/// The rank that a launcher gave this process, if one started it as part of a job.
pub fn launcher_rank() -> Option<usize> {
    number_in(&RANK_VARIABLES).filter(|_| !is_alone_in_a_slurm_step())
}

/// The number of ranks that a launcher says it started.
pub fn launcher_size() -> Option<usize> {
    number_in(&SIZE_VARIABLES).filter(|_| !is_alone_in_a_slurm_step())
}

/// A step of one task, and a command typed into the shell of `srun --pty`, have a rank's variables. But no
/// other rank will come, and that one rank would test only one GPU.
fn is_alone_in_a_slurm_step() -> bool {
    let task = number_in(&["SLURM_TASK_PID"]);
    // Steps that are started from such a shell inherit its variables, but their tasks have no terminal.
    let has_terminal =
        |task| std::fs::read_link(format!("/proc/{task}/fd/0")).is_ok_and(|to| to.starts_with("/dev/pts"));
    let is_in_shell = env::var_os("SLURM_PTY_PORT").is_some()
        && task.is_none_or(|task| task != std::process::id() as usize && has_terminal(task));
    number_in(&MPIEXEC_VARIABLES).is_none() && (is_in_shell || number_in(&["SLURM_STEP_NUM_TASKS"]) == Some(1))
}

/// Whether [`command`] or [`singleton`] started this process, which then has to place itself.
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

/// The command that runs `program` as the only rank of a job, without a launcher.
pub fn singleton(program: impl AsRef<OsStr>) -> Command {
    on_this_host(program, 1, &[("OMPI_MCA_ess_singleton_isolated", "1")])
}

/// The command that runs `ranks` copies of `program` on this host, unbound, even as root and with
/// more ranks than cores.
pub fn command(ranks: usize, program: impl AsRef<OsStr>) -> Command {
    let mut command = on_this_host(launcher(), ranks, &[("OMPI_MCA_plm", "isolated")]);
    if World::library().starts_with("Open MPI") {
        // Without `--noprefix`, the ranks would find /usr/lib's libraries before those on LD_LIBRARY_PATH.
        command.args(["--allow-run-as-root", "--oversubscribe", "--noprefix", "--host", &format!("localhost:{ranks}")]);
    } else if World::library().starts_with("MPICH") {
        command.args(["-iface", "lo"]);
    }
    command.args(["--bind-to", "none", "-n", &ranks.to_string()]).arg(program);
    command
}

/// Gives `command` a home, if it has none. Open MPI 5 does not start without, and a Slurm prolog has none.
pub fn provide_home(command: &mut Command) {
    if env::var_os("HOME").is_none_or(|home| home.is_empty()) {
        // Open MPI loads code from there, so no other user may be able to write to it.
        command.env("HOME", env::home_dir().unwrap_or_else(|| "/".into()));
    }
}

/// The environment of a job of `ranks` that has nothing to do with a scheduler's. The user's own
/// settings of Open MPI stay.
fn on_this_host(program: impl AsRef<OsStr>, ranks: usize, for_open_mpi_4: &[(&str, &str)]) -> Command {
    let mut command = Command::new(program);
    for (name, _) in env::vars_os() {
        let starts_with = |prefix: &str| name.as_encoded_bytes().starts_with(prefix.as_bytes());
        if SCHEDULER_PREFIXES.into_iter().any(starts_with) && !starts_with("PMIX_MCA_") {
            command.env_remove(name);
        }
    }
    if env::var_os("PATH").is_none() {
        command.env("PATH", "/usr/bin:/bin");
    }
    provide_home(&mut command);
    // Ranks on one host need only shared memory: probing for fabrics takes time and opens ports, and a
    // container may have no ssh and forbid copies between processes.
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let settings = [
        ("OMPI_MCA_pml", "ob1"),
        ("OMPI_MCA_btl", "^tcp,openib,ofi,uct,usnic"),
        ("OMPI_MCA_osc", "sm"),
        ("OMPI_MCA_btl_vader_single_copy_mechanism", "none"),
        ("OMPI_MCA_mpi_yield_when_idle", if ranks > cores { "1" } else { "0" }),
        ("UCX_TLS", "^tcp"),
    ];
    let for_open_mpi_4 = for_open_mpi_4.iter().copied().filter(|_| World::library().starts_with("Open MPI v4"));
    command.envs(settings.into_iter().chain(for_open_mpi_4).filter(|(name, _)| env::var_os(name).is_none()));
    command.env(UNBOUND_VARIABLE, "1");
    command
}
