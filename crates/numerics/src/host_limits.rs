//! How much more host memory this process may take.

use std::fs::read_to_string;
use std::path::Path;

use rustix::process::{Resource, getrlimit};

/// The least of the free memory, what the control groups allow, and what `ulimit -v` does.
pub(crate) fn free_bytes() -> u64 {
    let available = sysinfo::System::new().map_or(u64::MAX, |mut system| {
        system.refresh_memory();
        system.available_memory()
    });
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    [left_in_groups(Path::new("/sys/fs/cgroup"), &groups), left_of_address_space()]
        .into_iter()
        .flatten()
        .fold(available, u64::min)
}

/// A container limits the top group. Slurm limits that of the job, which lies above the process's own and
/// holds the other ranks too. sysinfo counts only the use of the process's own group.
fn left_in_groups(root: &Path, own_groups: &str) -> Option<u64> {
    let of_line = |line: &str| {
        // Cached files are left out of the use, because the kernel drops them to make room.
        let (top, group, limit, used) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "memory", group] => (root.join("memory"), group, "memory.limit_in_bytes", "total_rss "),
            [_, "", group] => (root.into(), group, "memory.max", "anon "),
            _ => return None,
        };
        let left_in = |group: &Path| {
            let limit: u64 = read_to_string(top.join(group).join(limit)).ok()?.trim().parse().ok()?;
            let counters = read_to_string(top.join(group).join("memory.stat")).ok()?;
            Some(limit.saturating_sub(counters.lines().find_map(|line| line.strip_prefix(used)?.parse().ok())?))
        };
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(left_in).min()
    };
    own_groups.lines().filter_map(of_line).min()
}

fn left_of_address_space() -> Option<u64> {
    let limit = getrlimit(Resource::As).current?;
    let pages: u64 = read_to_string("/proc/self/statm").ok()?.split(' ').next()?.parse().ok()?;
    Some(limit.saturating_sub(pages * rustix::param::page_size() as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_group_above_the_process_counts_with_all_that_it_holds() {
        let root = tempfile::tempdir().unwrap();
        for (group, limit, used) in [("", "5000", 900), ("job", "1000", 700), ("job/step/task", "max", 100)] {
            let folder = root.path().join(group);
            std::fs::create_dir_all(&folder).unwrap();
            std::fs::write(folder.join("memory.max"), limit).unwrap();
            std::fs::write(folder.join("memory.stat"), format!("anon {used}\nanon_thp 0\nfile 9999\n")).unwrap();
        }
        assert_eq!(left_in_groups(root.path(), "3:cpuset:/\n0::/job/step/task\n"), Some(300));
        assert_eq!(left_in_groups(root.path(), "0::/outside/a/container\n"), Some(4100));
        assert_eq!(left_in_groups(root.path(), "4:memory:/job\n"), None);
    }
}
