//! The report as JUnit XML: a suite for each workload, and one test that carries the verdict.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;

use crate::text::{one_line, render};
use crate::{Report, Verdict};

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
