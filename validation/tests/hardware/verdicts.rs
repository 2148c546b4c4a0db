//! From the observations of single GPUs to what an operator reads.

use rankproof_hardware::Planted;
use rankproof_hardware::health::Watch;
use rankproof_report::hardware::{GpuTest, MemoryTest, Mismatch, Observed, Part, Sample, StressTest};
use rankproof_report::{
    Backend, Case, CaseName, Gpu, Observation, Rank, Report, Stage, Status, Verdict, html, json, table,
};
use rankproof_validation::fleet::{self, Fleet, NOW};
use rankproof_verdict::{Expectations, exit_status, judge, merge, record};
use serde_json::json;

use crate::simulated::SimulatedSensors;
use crate::speed::retested;

/// A finished run of one host, whose ranks use the GPUs with these numbers. Each case has what each rank observed.
fn report_of(gpus: &[u32], cases: Vec<(&str, Vec<Observed>)>) -> Report {
    let uuid = |rank: usize| format!("GPU-{}", gpus[rank]);
    let rank = |rank: usize| {
        let gpu =
            Gpu { uuid: uuid(rank), index: Some(gpus[rank]), pci_address: "0000:01:00.0".into(), ..Gpu::default() };
        Rank { rank, host: "n03".into(), gpus: vec![gpu], ..Rank::default() }
    };
    let mut report = Report::unfinished(String::new(), 1, "rankproof run".into(), NOW);
    record(&mut report, Observation::Ranks((0..gpus.len()).map(rank).collect(), Default::default()));
    for (id, observed) in cases {
        let name =
            CaseName { id: id.into(), backend: Backend::Cuda, stage: Stage::Alone, input: "the whole GPU".into() };
        let gpus =
            observed.into_iter().enumerate().map(|(rank, observed)| GpuTest { rank, uuid: uuid(rank), observed });
        record(
            &mut report,
            Observation::Case(Box::new(Case { gpus: gpus.collect(), ..Case::new(name, Status::Pass) })),
        );
    }
    record(&mut report, Observation::Finished);
    judge(&mut report);
    report
}

fn memory(tested_bytes: u64, wrong_at: Option<u64>) -> Observed {
    let wrong =
        |memory_offset| Mismatch { part: Part::Memory { memory_offset, bits: "0x1".into() }, detail: "…".into() };
    let mismatches = wrong_at.map(wrong).into_iter().collect();
    Observed::Memory(MemoryTest { tested_bytes, total_bytes: 1000, bytes_per_second: 3e12, mismatches })
}

fn health(sensors: &SimulatedSensors, planted: Option<Planted>) -> Observed {
    let mut watch = Watch::start(sensors);
    watch.add(&sensors.reading);
    Observed::Health(Box::new(watch.read(sensors, planted)))
}

fn stress(watts: Option<f64>) -> Observed {
    let sample = |seconds: f64| {
        let mut reading = SimulatedSensors::healthy().reading;
        reading.watts = watts.map(|watts| watts * seconds / 2.0);
        Sample { seconds, steady: true, operations_per_second: 3e14, reading }
    };
    let samples = [1.0, 2.0].map(sample).into();
    Observed::Stress(StressTest {
        seconds: 2.0,
        rounds: 800,
        mean_watts: watts,
        limit_watts: Some(700.0),
        samples,
        mismatches: Vec::new(),
    })
}

fn rendered(write: fn(&Report, &mut dyn std::io::Write) -> std::io::Result<()>, report: &Report) -> String {
    let mut bytes = Vec::new();
    write(report, &mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

#[test]
fn a_merge_names_the_host_the_gpu_and_the_part() {
    let planted = [(3, fleet::Planted::BadUnit), (5, fleet::Planted::Unhealthy), (6, fleet::Planted::BelowNominal)];
    let report = Fleet { hosts: 8, gpus_per_host: 3, planted: planted.into(), seed: 1 }.host_by_host();
    let reasons = json!({
        "n003": "GPU 2: wrong bf16 products on multiprocessor 77",
        "n005": "GPU 2: uncorrectable ECC errors since the driver was loaded: 1",
        "n006": "GPU 2: slow memory bus: 45% of nominal, on a retest too; the floor is 55%",
    });
    assert_eq!(json!(report.reasons), reasons);
    let suspects: Vec<_> = report.suspects.iter().map(|suspect| json!([suspect.ranks, suspect.part])).collect();
    let parts = json!([
        [[11], { "unit": "mma-bf16", "multiprocessor": 77, "lanes": [9] }],
        [[17], { "signal": "uncorrectable-ecc" }],
        [[20], { "path": "memory" }],
    ]);
    assert_eq!(json!(suspects), parts);
    let replay =
        "'CUDA_VISIBLE_DEVICES=GPU-3-2' rankproof run --backend cuda --case units/instructions@alone:simulated";
    assert!(report.suspects[0].replay.ends_with(replay), "{:?}", report.suspects[0]);
    let coverage =
        json!({ "uuid": "GPU-0-0", "memory_share": 0.0, "multiprocessors": 132, "units": ["f64", "mma-bf16"] });
    assert_eq!((report.coverage.len(), json!(report.coverage[0])), (24, coverage));
}

#[test]
fn wrong_comes_before_unhealthy_and_that_before_slow() {
    let cases = [
        ("speed/nominal", vec![Observed::Speed(Box::new(retested(0.5, |_| {})))]),
        ("health/counters", vec![health(&SimulatedSensors::healthy(), Some(Planted::Bitflip))]),
        ("memory/patterns", vec![memory(990, Some(64))]),
    ];
    let reports = [1, 2, 3].map(|count| report_of(&[0], cases[..count].into()));
    assert_eq!(reports.each_ref().map(exit_status), [4, 6, 5]);
    assert_eq!(json!(reports[2].suspects[0].part), json!({ "memory_offset": 64, "bits": "0x1" }));
    assert!(json::read(&rendered(json::write, &reports[2])).unwrap() == reports[2]);
}

#[test]
fn ranks_that_share_a_gpu_add_up_its_coverage_and_two_runs_do_not() {
    let shared = report_of(&[0, 0], vec![("memory/patterns", vec![memory(490, None), memory(490, None)])]);
    assert_eq!((shared.coverage.len(), shared.coverage[0].memory_share), (1, 0.98));
    let twice = merge(vec![shared.clone(), shared], &Expectations { now: NOW, ..Expectations::default() });
    assert_eq!(twice.coverage[0].memory_share, 0.98);
}

#[test]
fn a_pass_says_what_it_covered_and_what_it_could_not_judge() {
    let mut without_nvlink = SimulatedSensors::healthy();
    (without_nvlink.counters.nvlinks_up, without_nvlink.counters.nvlink_errors) = (None, None);
    let speeds =
        [retested(1.0, |speed| speed.rates[1].nominal = None), retested(0.3, |speed| speed.processes = Some(2))];
    let report = report_of(
        &[0, 1],
        vec![
            ("memory/patterns", vec![memory(993, None), memory(700, None)]),
            ("speed/nominal", speeds.map(|speed| Observed::Speed(Box::new(speed))).into()),
            ("stress/load", vec![stress(Some(690.0)), stress(None)]),
            ("health/counters", vec![health(&SimulatedSensors::healthy(), None), health(&without_nvlink, None)]),
        ],
    );
    assert_eq!(report.verdict, Verdict::Pass);
    insta::assert_snapshot!(rendered(table::write, &report));
}

#[test]
fn the_page_draws_each_gpu_that_has_the_sensor() {
    let page =
        rendered(html::write, &report_of(&[4, 5], vec![("stress/load", vec![stress(Some(700.0)), stress(None)])]));
    assert!(page.contains("GPU 5 on n03") && page.matches("<polyline").count() == 8, "{page}");
    assert!(page.contains(r#"class="gpu0" points="0.0,50.0 400.0,0.0""#) && page.contains(r#"class="gpu1" points="""#));
}
