//! Why a rank's process ended without a word.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use rankproof_report::Cause;
use signal_hook::consts::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGKILL, SIGSEGV};

/// What can explain a death on this host.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shortages {
    /// How many processes the kernel has killed for want of memory, control groups' limits included.
    memory_kills: u64,
    shared_memory_is_full: bool,
}

impl Shortages {
    pub fn now() -> Self {
        const NEARLY_FULL_BYTES: u64 = 1 << 20;
        let counters = std::fs::read_to_string("/proc/vmstat").unwrap_or_default();
        let memory_kills = counters.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok());
        let is_full = |folder| {
            rustix::fs::statvfs(folder)
                .is_ok_and(|space| space.f_blocks > 0 && space.f_bavail * space.f_frsize < NEARLY_FULL_BYTES)
        };
        Self { memory_kills: memory_kills.unwrap_or(0), shared_memory_is_full: is_full("/dev/shm") }
    }
}

/// The cause, and the words that follow the rank's number. `before` is from when the rank started.
pub fn explain(status: ExitStatus, before: Shortages, after: Shortages) -> (Cause, String) {
    let set_up = |what: &str| (Cause::SetUp, format!("the rank {what}"));
    match status.signal() {
        Some(SIGKILL) if after.memory_kills > before.memory_kills => {
            set_up("was killed because it ran out of host memory; give the job more, or use a smaller size")
        }
        Some(SIGSEGV) if after.shared_memory_is_full => set_up("crashed while /dev/shm was full; give MPI more of it"),
        Some(SIGKILL) => (Cause::Died, "died".into()),
        Some(SIGSEGV | SIGILL | SIGFPE) => (Cause::Died, format!("died ({status})")),
        Some(SIGBUS) => set_up("lost a mapped file (SIGBUS); check that /dev/shm and TMPDIR have room"),
        Some(SIGABRT) => set_up("aborted, as when a library fails or it runs out of memory; see its message above"),
        Some(_) => set_up(&format!("was stopped from outside ({status})")),
        None => set_up(&format!("was ended by MPI or another library ({status}); see its message above")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_death_counts_only_where_nothing_else_explains_it() {
        let cause = |raw, after| explain(ExitStatus::from_raw(raw), Shortages::default(), after).0;
        let nothing = Shortages::default();
        assert_eq!([SIGKILL, SIGSEGV].map(|signal| cause(signal, nothing)), [Cause::Died; 2]);
        assert_eq!(cause(SIGKILL, Shortages { memory_kills: 1, ..nothing }), Cause::SetUp);
        assert_eq!(cause(SIGSEGV, Shortages { shared_memory_is_full: true, ..nothing }), Cause::SetUp);
        let exit_with_1 = 1 << 8;
        assert_eq!([SIGBUS, SIGABRT, libc::SIGTERM, exit_with_1].map(|raw| cause(raw, nothing)), [Cause::SetUp; 4]);
    }
}
