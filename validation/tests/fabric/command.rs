use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use rankproof_ranks::launch;
use rankproof_report::fabric::Fabric;
use rankproof_report::{Report, Status};
use rankproof_validation::{Finished, Rankproof};

use crate::suspects;

#[test]
fn every_rank_is_measured_both_ways_and_a_corrupting_one_is_named() {
    let rankproof = Rankproof::in_scratch();
    let command = "links --backend cpu --np 4 --case links/pairs --json run.json";
    rankproof.run(command).expect_status(0);
    let links = rankproof.report("run.json").links;
    assert!(links.len() == 8 && links.iter().all(|link| link.bytes_per_second > 0.0), "{links:?}");

    for fault in ["bitflip", "nan", "stale"] {
        rankproof.run(&format!("{command} --inject {fault}@2")).expect_status(5);
        assert_eq!(suspects(&rankproof.report("run.json")), [[2]], "{fault}");
    }
}

#[test]
fn nccl_cannot_be_asked_of_the_cpu() {
    let refused = Rankproof::in_scratch().run("run --backend cpu --only nccl").expect_status(2);
    assert!(refused.stderr.contains("nccl has no case on cpu"), "{refused:?}");
}

/// NCCL lets ranks share a GPU if each seems to be on another host.
fn on_three_hosts(arguments: &str, status: i32) -> Report {
    let rankproof = Rankproof::in_scratch();
    rankproof.write("as-host", "#!/bin/sh\nNCCL_HOSTID=host$$ NCCL_SOCKET_IFNAME=lo NCCL_IB_DISABLE=1 exec \"$@\"\n");
    std::fs::set_permissions(rankproof.path("as-host"), Permissions::from_mode(0o755)).unwrap();
    let mut job = launch::command(3, rankproof.path("as-host"));
    job.arg(Rankproof::binary()).args(arguments.split(' ')).arg("--json").arg(rankproof.path("run.json"));
    Finished::from(job.output().unwrap()).expect_status(status);
    rankproof.report("run.json")
}

#[test]
#[ignore = "needs a GPU and NCCL"]
fn gpu_collectives_pass_on_three_ranks() {
    let report = on_three_hosts(
        "run --only nccl --case nccl/all-reduce --case nccl/all-gather --case nccl/reduce-scatter --case nccl/broadcast --case nccl/all-to-all --case nccl/pairs --repeat 1",
        0,
    );
    assert_eq!(report.cases.iter().filter(|case| case.status == Status::Pass).count(), 6);
    for case in &report.cases {
        match case.fabric.as_ref().unwrap() {
            Fabric::Collectives(tests) => assert_eq!((tests.len(), tests[0].rates.len()), (1, 12), "{}", case.id),
            Fabric::Pairs(tests) => assert_eq!(tests.len(), 3),
            Fabric::Ports(_) => panic!("{} has ports", case.id),
        }
    }
}

#[test]
#[ignore = "needs a GPU and NCCL"]
fn gpu_a_wrong_value_and_a_hang_in_a_collective_name_their_rank() {
    for (fault, rank, status) in [("bitflip", 1, 5), ("hang", 2, 3)] {
        let arguments = format!("run --case nccl/all-reduce --repeat 1 --timeout 12 --inject {fault}@{rank}");
        assert_eq!(suspects(&on_three_hosts(&arguments, status)), [[rank]], "{fault}");
    }
}
