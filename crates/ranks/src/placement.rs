//! Sharing out a node's GPUs and cores among its ranks.

use crate::Group;

/// The GPUs of the rank with this number on its node. With too few, ranks share them in turn.
pub fn gpu_ordinals(node_rank: usize, per_rank: usize, visible: usize) -> impl Iterator<Item = usize> {
    (node_rank * per_rank..(node_rank + 1) * per_rank).map(move |slot| slot % visible)
}

/// This rank's share of the cores that it may run on. Collective over the ranks of one node.
pub fn thread_count(node: &Group) -> usize {
    let masks = node.all_gather(&allowed_cores());
    // A control group's quota can be lower than the mask, and is shared too.
    let usable = std::thread::available_parallelism().map_or(1, usize::from);
    (share_of_cores(&masks, node.rank()) * usable / masks[node.rank()].len().max(1)).max(1)
}

/// A core that several ranks may use counts as a fraction for each.
fn share_of_cores(masks: &[Vec<usize>], rank: usize) -> usize {
    let sharers = |core: &usize| masks.iter().filter(|mask| mask.binary_search(core).is_ok()).count();
    let share: f64 = masks[rank].iter().map(|core| 1.0 / sharers(core) as f64).sum();
    // Thirds add up to slightly less than one.
    (share + 1e-6) as usize
}

/// Confines the calling thread, and those that it starts, to the allowed cores on the NUMA node of the
/// device at this PCI address. Where the system does not say, or none is allowed, nothing changes.
pub fn move_near(pci_address: &str) {
    let near = std::fs::read_to_string(format!("/sys/bus/pci/devices/{pci_address}/local_cpulist")).unwrap_or_default();
    let cores: Vec<usize> = allowed_cores().into_iter().filter(|&core| is_listed(&near, core)).collect();
    #[cfg(target_os = "linux")]
    if !cores.is_empty() {
        // SAFETY: an all-zero set is valid, and the cores came from a set of the same size.
        unsafe {
            let mut mask: libc::cpu_set_t = std::mem::zeroed();
            cores.into_iter().for_each(|core| libc::CPU_SET(core, &mut mask));
            libc::sched_setaffinity(0, size_of_val(&mask), &mask);
        }
    }
}

/// `list` reads like `0-15,32-47`.
fn is_listed(list: &str, core: usize) -> bool {
    list.trim().split(',').any(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        first.parse().ok().zip(last.parse().ok()).is_some_and(|(first, last)| (first..=last).contains(&core))
    })
}

#[cfg(target_os = "linux")]
fn allowed_cores() -> Vec<usize> {
    // SAFETY: an all-zero set is valid, and the call writes at most the size that it is given.
    unsafe {
        let mut mask: libc::cpu_set_t = std::mem::zeroed();
        libc::sched_getaffinity(0, size_of_val(&mask), &mut mask);
        (0..libc::CPU_SETSIZE as usize).filter(|&core| libc::CPU_ISSET(core, &mask)).collect()
    }
}

#[cfg(not(target_os = "linux"))]
fn allowed_cores() -> Vec<usize> {
    (0..std::thread::available_parallelism().map_or(1, usize::from)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unbound_ranks_divide_the_cores_and_bound_ones_keep_theirs() {
        assert_eq!(share_of_cores(&vec![(0..12).collect(); 3], 0), 4);
        assert_eq!(share_of_cores(&[vec![0, 1, 2], vec![3]], 0), 3);
    }

    #[test]
    fn a_core_list_has_ranges_and_single_cores() {
        assert!((0..10).filter(|&core| is_listed("0-2,7\n", core)).eq([0, 1, 2, 7]));
        assert!(!is_listed("", 0));
    }

    #[test]
    fn ranks_take_gpus_in_turn() {
        assert!(gpu_ordinals(1, 2, 4).eq([2, 3]));
        assert!(gpu_ordinals(5, 1, 4).eq([1]));
    }
}
