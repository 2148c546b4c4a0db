//! The tests between ranks: on a simulated network with known faults, on CPU ranks, and on a GPU.

mod collectives;
mod command;
mod groups;
mod links;
mod ports;

use rankproof_report::fabric::Fabric;
use rankproof_report::{Backend, Case, CaseName, Gpu, HostStatus, Observation, Rank, Report, Stage, Status};

/// Each rank has a GPU of its own.
fn job(hosts: usize, ranks_per_host: usize) -> Vec<Rank> {
    let rank = |rank| Rank {
        rank,
        host: format!("n{}", rank / ranks_per_host),
        gpus: vec![Gpu { uuid: format!("GPU-{rank}"), name: "Model A".into(), ..Gpu::default() }],
        ..Rank::default()
    };
    (0..hosts * ranks_per_host).map(rank).collect()
}

fn blank_case() -> Case {
    let name = CaseName { id: "links/test".into(), backend: Backend::Cuda, stage: Stage::Together, input: "x".into() };
    Case::new(name, Status::Pass)
}

/// The judged report of a run with this one case.
fn judged_case(ranks: &[Rank], case: Case) -> Report {
    let mut report = Report::unfinished(String::new(), 1, "rankproof run".into(), 0);
    let observed = [Observation::Ranks(ranks.into(), Default::default()), Observation::Case(Box::new(case))];
    for observation in observed.into_iter().chain([Observation::Finished]) {
        rankproof_verdict::record(&mut report, observation);
    }
    rankproof_verdict::judge(&mut report);
    report
}

fn judged(ranks: &[Rank], fabric: Fabric) -> Report {
    judged_case(ranks, Case { fabric: Some(fabric), rank_count: ranks.len(), ..blank_case() })
}

fn suspects(report: &Report) -> Vec<Vec<usize>> {
    let mut ranks: Vec<_> = report.suspects.iter().map(|suspect| suspect.ranks.clone()).collect();
    ranks.sort();
    ranks
}

fn drained(report: &Report) -> Vec<&str> {
    report.hosts_that_are(HostStatus::Failed)
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_compiles_the_kernels() {
    rankproof_validation::assert_compile(&[rankproof_fabric::SOURCE]);
}
