//! Every format of a report, comparisons of two, and merges of several.

mod baseline;
mod compare;
mod fleet;
mod formats;
mod gate;
mod merge;
mod operator;
mod released;

use std::collections::BTreeMap;

use rankproof_report::*;
use rankproof_validation::Rankproof;
use rankproof_validation::fleet::NOW;
use rankproof_verdict::{judge, record};

/// Text that means something in each of the formats.
const AWKWARD: &str = "a\"b\\c <i>&' |`x`\n\u{1b}[31m=1";

fn blank(id: &str, backend: Backend, stage: Stage, status: Status) -> Case {
    Case::new(CaseName { id: id.into(), backend, stage, input: "stencil7:256".into() }, status)
}

fn timed(id: &str, backend: Backend, stage: Stage, ranks: usize, seconds: f64) -> Case {
    let samples = |scale: f64| [0.99, 1.0, 1.01].map(|noise| noise * scale * seconds);
    Case {
        rank_count: if stage == Stage::Alone { 1 } else { ranks },
        digest: Some("00000000000000aa".into()),
        rank_digests: BTreeMap::from_iter(
            (stage == Stage::Alone).then(|| ("00000000000000aa".into(), (0..ranks).collect())),
        ),
        same_bits: SameBits::RankCounts,
        checks: vec![Check { name: "y".into(), error: Number(2e-16), bound: Number(8e-16) }],
        seconds: Some(Seconds::of(samples(1.0).into())),
        rank_seconds: (0..ranks).map(|rank| Estimate::of(&samples(1.0 - 0.01 * (rank % 3) as f64))).collect(),
        bytes: 1 << 30,
        flops: 1 << 27,
        bytes_per_second: Some((1 << 30) as f64 / seconds),
        flops_per_second: Some((1 << 27) as f64 / seconds),
        ceiling_share: Some((1 << 30) as f64 / seconds / 3e12),
        ..blank(id, backend, stage, Status::Pass)
    }
}

/// An invented passing run, with four GPUs on each host from `first_host` on.
fn passing(first_host: usize, ranks: usize) -> Report {
    let stack = BTreeMap::from([("driver".to_string(), "580.1".to_string())]);
    let rank = |rank: usize| {
        let (host, slot) = (first_host + rank / 4, rank % 4);
        let gpu = Gpu {
            uuid: format!("GPU-{host}-{slot}"),
            name: "Model A".into(),
            pci_address: format!("0000:0{slot}:00.0"),
            index: Some(slot as u32),
            serial: Some(format!("16540{host}{slot}")),
            busy: false,
        };
        Rank {
            rank,
            host: format!("n{host:02}"),
            cpu: "CPU A".into(),
            threads: 8,
            gpus: vec![gpu],
            shares_gpu: false,
            stack: stack.clone(),
        }
    };
    let unsupported = blank("sparse/spmv/dia", Backend::Cuda, Stage::Together, Status::Unsupported);
    let mut report = Report {
        ranks: (0..ranks).map(rank).collect(),
        cases: vec![
            Case {
                input: "1 GiB".into(),
                speed: Some(Speed::Device),
                ..timed("device/copy", Backend::Cuda, Stage::Alone, ranks, 4e-4)
            },
            timed("sparse/spmv/csr", Backend::Cuda, Stage::Together, ranks, 5e-4),
            Case { reason: Some("too many diagonals".into()), ..unsupported },
            Case {
                value: Some(Number(1.5)),
                same_bits: SameBits::Everywhere,
                ..timed("sparse/dot", Backend::Cuda, Stage::Together, ranks, 4e-4)
            },
            Case {
                same_bits: SameBits::Never,
                ..timed("sparse/spmv/csr", Backend::Vendor, Stage::Together, ranks, 8e-4)
            },
        ],
        ceilings: vec![Ceiling { limit: Limit::Copy, gpu: true, per_second: 3e12 }],
        stack: stack.clone(),
        ..Report::unfinished(String::new(), 1, "rankproof run".into(), NOW)
    };
    record(&mut report, Observation::Finished);
    judge(&mut report);
    report
}

fn end_early(report: &mut Report, ending: Ending) {
    record(report, Observation::Ending(ending));
    judge(report);
}

fn interrupt(report: &mut Report) {
    end_early(report, Ending::of_job(Cause::SetUp, "the run was interrupted"));
}

/// The same, with a NaN on its last rank and awkward text wherever a user's text goes.
fn failing(ranks: usize) -> Report {
    let mut report = Report { label: AWKWARD.into(), ..passing(1, ranks) };
    let last = ranks - 1;
    report.ranks[last].host = AWKWARD.into();
    let failure = Failure {
        count: 2,
        index: 17,
        expected: Some(Number(0.25)),
        actual: Some(Number(f64::NAN)),
        ..Failure::of_digest(vec![last], "y")
    };
    let case = &mut report.cases[1];
    (case.input, case.checks[0].error) = (AWKWARD.into(), Number(f64::NAN));
    case.failures.push(failure);
    judge(&mut report);
    report
}

fn rendered(render: impl FnOnce(&mut dyn std::io::Write) -> std::io::Result<()>) -> String {
    let mut bytes = Vec::new();
    render(&mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

fn store(rankproof: &Rankproof, name: &str, report: &Report) {
    rankproof.write(name, rendered(|to| json::write(report, to)));
}
