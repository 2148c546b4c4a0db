//! Which readings of an InfiniBand port operators drain on.

use std::collections::{BTreeMap, BTreeSet};

use rankproof_report::fabric::Port;
use rankproof_report::text::counted;
use rankproof_report::{Rank, Verdict};

use super::Fault;
use crate::findings::Blame;

/// A healthy link has a symbol or receive error now and then. These counters mean that it lost its connection.
const OF_LOST_CONNECTIONS: [&str; 3] = ["link_downed", "link_error_recovery", "local_link_integrity_errors"];
const MOST_OTHER_ERRORS: u64 = 100;
/// Fewer hosts cannot say what is usual.
const FEWEST_HOSTS: usize = 3;

pub(super) fn faults(ports: &[Port], ranks: &[Rank]) -> Vec<Fault> {
    let mut alike = BTreeMap::<_, Vec<(&Port, &Rank)>>::new();
    for (port, rank) in ports.iter().filter_map(|port| Some((port, ranks.get(port.rank)?))) {
        alike.entry((&port.name, &rank.cpu, rank.gpus.first().map(|gpu| &gpu.name))).or_default().push((port, rank));
    }
    let mut faults = Vec::new();
    for ports in alike.values() {
        // Many hosts have ports that are not cabled, so one that is down counts only beside its like on other hosts.
        let hosts: BTreeSet<_> = ports.iter().map(|(_, rank)| &rank.host).collect();
        let mut rates: Vec<f64> = ports.iter().map(|(port, _)| usable_rate(port)).collect();
        rates.sort_by(f64::total_cmp);
        let usual = if hosts.len() < FEWEST_HOSTS { 0.0 } else { rates[(rates.len() - 1) / 2] };
        faults.extend(ports.iter().filter_map(|(port, _)| {
            let what = format!("port {} {}", port.name, signal(port, usual)?);
            Some(Fault { verdict: Verdict::Unhealthy, blame: Blame::Outlier, ranks: vec![port.rank], what })
        }));
    }
    faults
}

fn usable_rate(port: &Port) -> f64 {
    if port.after.active { port.after.gigabits_per_second } else { 0.0 }
}

fn signal(port @ Port { before, after, .. }: &Port, usual_rate: f64) -> Option<String> {
    let has_risen = |(name, &count): (&String, &u64)| {
        let rise = count.saturating_sub(*before.errors.get(name)?);
        let most = if OF_LOST_CONNECTIONS.contains(&name.as_str()) { 0 } else { MOST_OTHER_ERRORS };
        (rise > most).then(|| format!("counted {rise} more {name} during the run"))
    };
    match usable_rate(port) {
        0.0 if before.active && !after.active => Some("went down during the run".into()),
        0.0 if usual_rate > 0.0 => Some("is down, and is active on most like hosts".into()),
        0.0 => None,
        rate if rate < usual_rate => Some(format!("has {rate} Gb/s, and most like hosts have {usual_rate}")),
        _ => after.errors.iter().find_map(has_risen),
    }
}

pub(super) fn note(ports: &[Port]) -> String {
    format!("{} of {} active", ports.iter().filter(|port| port.after.active).count(), counted(ports.len(), "port"))
}
