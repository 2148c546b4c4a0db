use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use rankproof_report::Report;
use rankproof_verdict::{Expectations, host_list, merge};

use crate::options::{now, percent};
use crate::outputs::{self, Kind, ReportFlags, Reports, as_input};
use crate::{stored, terminal};

#[derive(clap::Args)]
pub struct Render {
    /// Reports that --json wrote
    #[arg(value_name = "RUN.json", required = true)]
    runs: Vec<PathBuf>,
    /// The hosts that must have a report, as Slurm lists them: gpu[01-64],login1
    #[arg(long, value_name = "HOSTS", value_parser = |list: &str| host_list::expand(list).map(Hosts))]
    expect_hosts: Option<Hosts>,
    /// Leave out reports that are older than this, such as 24h [default: 24h older than the newest]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    max_age: Option<Duration>,
    /// Name any rank that is this much slower than its peers in other runs [default: 10, for ranks with a GPU to themselves]
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    slow_margin: Option<f64>,
    /// Print every case, in place of the summary
    #[arg(long)]
    verbose: bool,
    #[command(flatten)]
    outputs: ReportFlags,
}

/// One value of a flag, where clap would take a `Vec` for several.
#[derive(Clone)]
struct Hosts(Vec<String>);

impl Render {
    /// The status of the merged verdict.
    pub fn execute(self) -> Result<u8> {
        let inputs: Vec<&Path> = self.runs.iter().map(PathBuf::as_path).collect();
        let reports = Reports(outputs::claim(self.outputs.requests(), &inputs)?);
        let runs = inputs.iter().map(|path| stored::read(as_input(path))).collect::<Result<Vec<_>>>()?;
        for json in reports.0.iter().filter(|file| file.kind == Kind::Json && !file.is_stream()) {
            check_no_run_is_lost(&json.path, &runs)?;
        }
        let hosts = self.expect_hosts.map(|Hosts(hosts)| hosts).unwrap_or_default();
        let merged =
            merge(runs, &Expectations { hosts, max_age: self.max_age, now: now(), slow_margin: self.slow_margin });
        reports.write(&merged)?;
        terminal::print_report(&merged, self.verbose);
        Ok(merged.verdict.exit_status())
    }
}

/// In `report --json node*.json`, the first node's report would be both left out and replaced.
fn check_no_run_is_lost(output: &Path, runs: &[Report]) -> Result<()> {
    let Ok(old) = stored::read(output) else { return Ok(()) };
    let is_copy = |run: &Report| {
        (run.started, &run.command, &run.ranks, &run.cases) == (old.started, &old.command, &old.ranks, &old.cases)
    };
    ensure!(
        !old.runs.is_empty() || old.ranks.is_empty() || runs.iter().any(is_copy),
        "--json {} would replace the report of a run that is not among the inputs; name another file, or remove it first",
        output.display()
    );
    Ok(())
}
