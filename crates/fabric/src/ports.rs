use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use rankproof_harness::{Backend, Case, Context, FaultKind, Probe, Unsupported};
use rankproof_report::fabric::{Fabric, Port, PortReading};

const ERROR_COUNTERS: [&str; 5] =
    ["link_downed", "link_error_recovery", "local_link_integrity_errors", "port_rcv_errors", "symbol_error"];

/// The case `links/ports`: the state, rate and error counters of each host's InfiniBand ports.
pub struct Ports {
    adapters: PathBuf,
    before: BTreeMap<String, PortReading>,
}

impl Ports {
    /// Where the kernel lists the adapters.
    pub const SYSFS: &str = "/sys/class/infiniband";

    /// Reads the ports of the adapters in this folder. The case reads them again.
    pub fn watch(adapters: impl Into<PathBuf>) -> Self {
        let adapters = adapters.into();
        Self { before: read_all(&adapters), adapters }
    }

    fn since_start(&self, rank: usize) -> Vec<Port> {
        let mut after = read_all(&self.adapters);
        let port = |(name, before): (&String, &PortReading)| Port {
            rank,
            name: name.clone(),
            before: before.clone(),
            after: after.remove(name).unwrap_or_default(),
        };
        self.before.iter().map(port).collect()
    }
}

impl Probe for Ports {
    fn cases(&self, backends: &[Backend]) -> Vec<Case> {
        backends
            .iter()
            .take(1)
            .map(|&backend| Case { limit: None, ..Case::new("links/ports", backend, "InfiniBand") })
            .collect()
    }

    fn takes(&self, _: FaultKind) -> bool {
        false
    }

    fn run(&self, _: &Case, context: &Context) -> Result<Option<Fabric>> {
        let world = &context.placement.group;
        let own = if context.placement.on_node.index == 0 { self.since_start(world.rank()) } else { Vec::new() };
        if !world.any(!own.is_empty()) {
            bail!(Unsupported("no host has InfiniBand".into()));
        }
        Ok(world.gather(&own).map(|ports| Fabric::Ports(ports.concat())))
    }
}

fn read_all(adapters: &Path) -> BTreeMap<String, PortReading> {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    let ports_of = |adapter: fs::DirEntry| {
        let name = adapter.file_name();
        entries(&adapter.path().join("ports"))
            .map(move |port| (format!("{}/{}", name.display(), port.file_name().display()), read(&port.path())))
    };
    entries(adapters).flat_map(ports_of).collect()
}

/// The files read like `4: ACTIVE` and `400 Gb/sec (4X NDR)`.
fn read(port: &Path) -> PortReading {
    let text = |name: &str| fs::read_to_string(port.join(name)).unwrap_or_default();
    let counter = |name: &str| Some((name.into(), text(&format!("counters/{name}")).trim().parse().ok()?));
    PortReading {
        active: text("state").contains("ACTIVE"),
        gigabits_per_second: text("rate").split(' ').next().and_then(|rate| rate.parse().ok()).unwrap_or(0.0),
        errors: ERROR_COUNTERS.into_iter().filter_map(counter).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_is_read_twice_and_one_that_is_gone_is_not_active() {
        let sysfs = tempfile::tempdir().unwrap();
        let write = |adapter: &str, name: &str, text: &str| {
            let path = sysfs.path().join(adapter).join("ports/1").join(name);
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
        };
        for adapter in ["mlx5_0", "mlx5_1"] {
            write(adapter, "state", "4: ACTIVE\n");
            write(adapter, "rate", "2.5 Gb/sec (1X SDR)\n");
            write(adapter, "counters/link_downed", "3\n");
            write(adapter, "counters/symbol_error", "N/A (no PMA)\n");
        }
        let ports = Ports::watch(sysfs.path());
        write("mlx5_0", "counters/link_downed", "4\n");
        fs::remove_dir_all(sysfs.path().join("mlx5_1")).unwrap();
        let [first, second] = &ports.since_start(0)[..] else { panic!("there are two ports") };
        let reading = |count| PortReading {
            active: true,
            gigabits_per_second: 2.5,
            errors: [("link_downed".into(), count)].into(),
        };
        assert_eq!((first.name.as_str(), &first.before, &first.after), ("mlx5_0/1", &reading(3), &reading(4)));
        assert!(second.before.active && !second.after.active);
    }
}
