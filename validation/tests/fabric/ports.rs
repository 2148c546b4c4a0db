use rankproof_report::fabric::{Fabric, Port, PortReading};
use rankproof_report::{Report, Verdict};

use crate::{drained, job, judged};

/// Each host has an active port and one that is not cabled. `change` gets the first of host 1.
fn with_ports(hosts: usize, change: impl FnOnce(&mut Port)) -> Report {
    let port = |rank, name: &str, active| {
        let errors = [("link_downed".into(), 2), ("symbol_error".into(), 7000)].into();
        let reading = PortReading { active, gigabits_per_second: if active { 400.0 } else { 10.0 }, errors };
        Port { rank, name: name.into(), before: reading.clone(), after: reading }
    };
    let mut ports: Vec<Port> =
        (0..hosts).flat_map(|rank| [port(rank, "mlx5_0/1", true), port(rank, "mlx5_1/1", false)]).collect();
    change(&mut ports[2]);
    judged(&job(hosts, 1), Fabric::Ports(ports))
}

fn add(counter: &'static str, count: u64) -> impl FnOnce(&mut Port) {
    move |port| *port.after.errors.get_mut(counter).unwrap() += count
}

fn at_half_rate(port: &mut Port) {
    (port.before.gigabits_per_second, port.after.gigabits_per_second) = (200.0, 200.0);
}

#[test]
fn old_errors_a_few_new_ones_and_ports_without_cables_are_healthy() {
    assert_eq!(with_ports(4, add("symbol_error", 3)).verdict, Verdict::Pass);
    assert_eq!(with_ports(2, at_half_rate).verdict, Verdict::Pass, "two hosts cannot say what is usual");
}

#[test]
fn a_port_that_is_down_slow_or_counts_errors_drains_its_host() {
    for (report, reason) in [
        (with_ports(2, |port| port.after.active = false), "went down during the run"),
        (with_ports(4, |port| (port.before.active, port.after.active) = (false, false)), "is down"),
        (with_ports(4, at_half_rate), "has 200 Gb/s, and most like hosts have 400"),
        (with_ports(2, add("link_downed", 1)), "counted 1 more link_downed"),
        (with_ports(2, add("symbol_error", 101)), "counted 101 more symbol_error"),
    ] {
        assert_eq!((report.verdict, drained(&report)), (Verdict::Unhealthy, vec!["n1"]));
        assert!(report.reasons["n1"].contains(&format!("port mlx5_0/1 {reason}")), "{:?}", report.reasons);
    }
}
