//! The report as JUnit XML: a suite for each workload, a test for each host, and one that carries the verdict.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;

use crate::text::{one_line, render};
use crate::{HostStatus, Report, Verdict};

#[derive(Serialize)]
struct Test {
    name: String,
    seconds: String,
    /// The element that it holds, if it did not pass.
    outcome: Option<&'static str>,
    kind: String,
    message: String,
    details: Vec<String>,
}

fn outcome(verdict: Option<Verdict>) -> Option<&'static str> {
    match verdict {
        Some(Verdict::Pass) => None,
        Some(Verdict::Slow | Verdict::Unhealthy | Verdict::Wrong) => Some("failure"),
        Some(Verdict::Error) => Some("error"),
        None => Some("skipped"),
    }
}

/// Writes `report`.
pub fn write(report: &Report, to: &mut dyn Write) -> io::Result<()> {
    let accusations = report.suspects.iter().map(|suspect| {
        one_line(&format!("{}: {}; replay: {}", report.describe_ranks(&suspect.ranks), suspect.reason, suspect.replay))
    });
    let verdict = Test {
        name: "verdict".into(),
        seconds: "0.000".into(),
        outcome: outcome(Some(report.verdict)),
        kind: report.verdict.to_string(),
        message: report.verdict_line(),
        details: accusations.collect(),
    };
    let mut suites = BTreeMap::from([("rankproof".to_string(), vec![verdict])]);
    let of_host = |(host, &status): (&String, &HostStatus)| Test {
        name: one_line(host),
        seconds: "0.000".into(),
        outcome: match status {
            HostStatus::Passed => None,
            HostStatus::Failed => Some("failure"),
            // Where the run has a failure, its other hosts add no error to that.
            HostStatus::Untested => Some(if report.error.is_some() { "error" } else { "skipped" }),
        },
        kind: status.to_string(),
        message: one_line(report.reasons.get(host).map_or("", String::as_str)),
        details: Vec::new(),
    };
    suites.insert("rankproof.hosts".into(), report.hosts.iter().map(of_host).collect());
    for case in &report.cases {
        let seconds: f64 =
            case.seconds.iter().flat_map(|seconds| &seconds.samples).fold(0.0, |sum, sample| sum + sample);
        suites.entry(one_line(&format!("rankproof.{}", case.workload()))).or_default().push(Test {
            name: one_line(&format!("{}: {}", case.title(), case.input)),
            seconds: format!("{seconds:.3}"),
            outcome: outcome(case.status.verdict()),
            kind: case.status.to_string(),
            message: one_line(case.reason.as_deref().unwrap_or_default()),
            details: Vec::new(),
        });
    }
    #[derive(Serialize)]
    struct Document {
        label: String,
        suites: Vec<(String, Vec<Test>)>,
    }
    let document = Document { label: one_line(&report.label), suites: suites.into_iter().collect() };
    render("junit.xml", include_str!("../templates/junit.xml"), &document, to)
}
