//! What people read while a command runs. A stream that cannot be written changes no verdict: the exit
//! status and the files tell that.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use rankproof_harness::machine::host_name;
use rankproof_report::text::one_line;
use rankproof_report::{Report, Verdict, summary, table};

use crate::outputs::Reports;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A log gets a line for the first case, and then one this often.
const LOG_INTERVAL: Duration = Duration::from_secs(15);

/// Prints to standard error. Control characters from a user's text become spaces.
pub fn print_line(line: &str) {
    let _ = writeln!(io::stderr(), "{}", one_line(line));
}

pub fn print_error(error: &anyhow::Error) {
    print_line(&format!("error: {error:#}"));
}

/// Judges the report of a run that is over, writes and prints it, and returns the exit status.
pub fn conclude(report: &mut Report, reports: &Reports, is_verbose: bool) -> u8 {
    rankproof_verdict::judge(report);
    reports.finish(report);
    if let Some(error) = &report.error {
        print_line(&format!("error: {error}"));
    }
    if report.verdict != Verdict::Error || !report.cases.is_empty() || !report.suspects.is_empty() {
        print_report(report, is_verbose);
    }
    rankproof_verdict::exit_status(report)
}

/// Prints every case if it `is_verbose`, and else the summary.
pub fn print_report(report: &Report, is_verbose: bool) {
    let write = if is_verbose { table::write } else { summary::write };
    let _ = write(report, &mut io::stdout().lock());
}

/// What rank 0 is doing, on standard error: a bar on a terminal, plain lines in a log.
pub enum Progress {
    Terminal(ProgressBar),
    Log { start: Instant, last_line: Option<Instant> },
}

impl Progress {
    pub fn start() -> Self {
        if io::stderr().is_terminal() {
            let bar = ProgressBar::new(100).with_message("starting");
            bar.set_style(style(false));
            bar.enable_steady_tick(POLL_INTERVAL);
            Self::Terminal(bar)
        } else {
            Self::Log { start: Instant::now(), last_line: None }
        }
    }

    pub fn show(&mut self, stage: &str, percent: u64) {
        match self {
            Self::Terminal(bar) => {
                bar.set_style(style(percent > 0));
                bar.set_position(percent);
                bar.set_message(stage.to_string());
            }
            Self::Log { start, last_line } => {
                if last_line.unwrap_or(*start).elapsed() > LOG_INTERVAL || last_line.is_none() && stage.contains('/') {
                    *last_line = Some(Instant::now());
                    let share = if percent > 0 { format!(", {percent}%") } else { String::new() };
                    print_line(&format!("[{:6.1} s] {}: {stage}{share}", start.elapsed().as_secs_f64(), host_name()));
                }
            }
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Self::Terminal(bar) = self {
            bar.finish_and_clear();
        }
    }
}

fn style(with_bar: bool) -> ProgressStyle {
    let template = if with_bar {
        "{spinner} {elapsed_precise} {msg} {bar:30} {pos}%"
    } else {
        "{spinner} {elapsed_precise} {msg}"
    };
    ProgressStyle::with_template(template).expect("the template is valid")
}
