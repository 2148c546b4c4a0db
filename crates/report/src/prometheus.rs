//! The report in Prometheus's text format, for the node exporter's textfile collector.

use std::collections::BTreeMap;
use std::io::{self, Write};

use strum::{EnumMessage, VariantArray};

use crate::figures::{Figure, TestedGpu};
use crate::{Case, HostStatus, Report, Status, Verdict};

type Labels = Vec<(&'static str, String)>;

struct Gauges<'a> {
    /// Every series has it, so that the files of several runs can lie side by side.
    run_label: &'a str,
    to: &'a mut dyn Write,
}

impl Gauges<'_> {
    fn write(&mut self, name: &str, help: &str, series: impl IntoIterator<Item = (Labels, f64)>) -> io::Result<()> {
        // The collector drops a whole file for one repeated series.
        let series: BTreeMap<Labels, f64> = series.into_iter().collect();
        if !series.is_empty() {
            writeln!(self.to, "# HELP rankproof_{name} {help}\n# TYPE rankproof_{name} gauge")?;
        }
        for (labels, value) in series {
            let quote = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
            let pairs: String = labels.iter().map(|(name, value)| format!(",{name}=\"{}\"", quote(value))).collect();
            let value = if value == f64::INFINITY { "+Inf".into() } else { value.to_string() };
            writeln!(self.to, "rankproof_{name}{{label=\"{}\"{pairs}}} {value}", quote(self.run_label))?;
        }
        Ok(())
    }
}

fn case_labels(case: &Case) -> Labels {
    let Case { id, backend, stage, input, rank_count, .. } = case;
    let values = [id.clone(), backend.to_string(), stage.to_string(), input.clone(), rank_count.to_string()];
    ["case", "backend", "stage", "input", "ranks"].into_iter().zip(values).collect()
}

/// Only the UUID and the host label a GPU's series, so that they go on when its index changes.
fn write_gpus(report: &Report, gauges: &mut Gauges) -> io::Result<()> {
    let gpus = report.tested_gpus();
    let labels = |tested: &TestedGpu| vec![("uuid", tested.gpu.uuid.clone()), ("host", tested.host.into())];
    let described = gpus.values().map(|tested @ TestedGpu { gpu, .. }| {
        let index = gpu.index.map(|index| index.to_string()).unwrap_or_default();
        let more = [("model", gpu.name.clone()), ("index", index), ("serial", gpu.serial.clone().unwrap_or_default())];
        ([labels(tested), more.into()].concat(), 1.0)
    });
    gauges.write("gpu_info", "1 for each GPU that was tested.", described)?;
    let accused = gpus.values().map(|tested| (labels(tested), tested.is_suspect.into()));
    gauges.write("gpu_suspect", "1 if the GPU is at fault, or at an end of a faulty link.", accused)?;
    Figure::VARIANTS.iter().try_for_each(|figure| {
        let values = gpus.values().filter_map(|tested| Some((labels(tested), *tested.figures.get(figure)?)));
        gauges.write(&format!("gpu_{figure}"), figure.get_documentation().unwrap_or_default(), values)
    })
}

/// Writes `report`.
pub fn write(report: &Report, to: &mut dyn Write) -> io::Result<()> {
    let mut gauges = Gauges { run_label: &report.label, to };
    let verdicts = [Verdict::Pass, Verdict::Slow, Verdict::Error, Verdict::Unhealthy, Verdict::Wrong];
    let is_verdict = |verdict: Verdict| (vec![("verdict", verdict.to_string())], f64::from(verdict == report.verdict));
    gauges.write("verdict", "1 for the verdict of the run.", verdicts.map(is_verdict))?;
    gauges.write(
        "exit_status",
        "0 pass, 3 error, 4 slow, 5 wrong, 6 unhealthy.",
        [(Vec::new(), report.verdict.exit_status().into())],
    )?;
    gauges.write("start_time_seconds", "When the run started, since 1970.", [(Vec::new(), report.started as f64)])?;
    gauges.write("gpus_tested", "How many GPUs the ranks used.", [(Vec::new(), report.gpu_count() as f64)])?;

    for (name, help, status) in [
        ("host_failed", "1 if the host should be drained.", HostStatus::Failed),
        ("host_untested", "1 if the host is neither accused nor cleared.", HostStatus::Untested),
    ] {
        let hosts = report.hosts.iter().map(|(host, &own)| (vec![("host", host.clone())], f64::from(own == status)));
        gauges.write(name, help, hosts)?;
    }
    let accused = report.suspects.iter().flat_map(|suspect| &suspect.ranks).filter_map(|&rank| report.ranks.get(rank));
    let suspects = accused.map(|rank| {
        let uuids: Vec<&str> = rank.gpus.iter().map(|gpu| gpu.uuid.as_str()).collect();
        (vec![("rank", rank.rank.to_string()), ("host", rank.host.clone()), ("uuid", uuids.join(","))], 1.0)
    });
    gauges.write("suspect", "1 for each rank that is at fault, or at an end of a faulty link.", suspects)?;
    write_gpus(report, &mut gauges)?;

    let mut for_cases = |name, help, value: &dyn Fn(&Case) -> Option<f64>| {
        gauges.write(name, help, report.checked_cases().filter_map(|case| Some((case_labels(case), value(case)?))))
    };
    for_cases("case_passed", "1 if the case is right and no rank is slow.", &|case| {
        Some(f64::from(case.status == Status::Pass))
    })?;
    for_cases("case_seconds", "The median time of the slowest rank.", &Case::median_seconds)?;
    for_cases("case_ceiling_ratio", "The rate over the ceiling measured in the run.", &|case| case.ceiling_share)?;
    for_cases("case_error_ratio", "The error over its bound; above 1 is wrong.", &|case| {
        Some(case.tightest_check()?.share_of_bound())
    })
}
