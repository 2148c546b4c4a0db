//! The flags of every command that computes.

use std::num::NonZeroUsize;
use std::str::FromStr;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use rankproof_harness::{Backend, Injection, machine};
use rankproof_ranks::Transport;
use rankproof_report::Report;
use strum::VariantNames;

use crate::outputs::Outputs;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Running")]
pub struct Options {
    /// Who computes: our GPU kernels, NVIDIA's libraries, our CPU kernels
    #[arg(long, env = "RANKPROOF_BACKEND", hide_env_values = true, value_name = "LIST", value_delimiter = ',')]
    #[arg(default_value = "cuda,vendor", value_parser = one_of::<Backend>())]
    backend: Vec<Backend>,
    /// Start this many ranks on this host [default: one for each GPU, or one]
    #[arg(long, value_name = "N")]
    pub np: Option<NonZeroUsize>,
    /// What all generated data follows from
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    /// Time each case this often [default: as often as fits in a moment]
    #[arg(long, value_name = "N")]
    pub repeat: Option<NonZeroUsize>,
    /// End the job when a rank makes no progress for this long
    #[arg(long, value_name = "SECONDS", default_value = "120", value_parser = seconds)]
    pub timeout: Duration,
    /// Fail unless the job has this many ranks
    #[arg(long, value_name = "N")]
    pub expect_ranks: Option<usize>,
    /// Fail unless this many GPUs are tested on each host
    #[arg(long, value_name = "N")]
    pub expect_gpus: Option<usize>,
    /// Name any rank that is this much slower than its peers [default: 10, for ranks with a GPU to themselves]
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    pub slow_margin: Option<f64>,
    /// How GPU memory travels between ranks [default: device if MPI is CUDA-aware, else staged]
    #[arg(long, value_parser = one_of::<Transport>())]
    pub transport: Option<Transport>,
    /// Plant a fault, to see it caught: bitflip, nan, stale, f32, slow, hang or crash
    #[arg(long, value_name = "KIND@RANK")]
    pub inject: Option<Injection>,
    /// A name for this run in its reports
    #[arg(long, value_name = "TEXT", help_heading = "Reports")]
    pub label: Option<String>,
    #[command(flatten)]
    pub outputs: Outputs,
}

impl Options {
    /// The backends in the order given, each once.
    pub fn backends(&self) -> Vec<Backend> {
        without_repeats(&self.backend)
    }

    /// The backends as `--backend` takes them.
    pub fn backend_list(&self) -> String {
        self.backends().iter().map(Backend::to_string).collect::<Vec<_>>().join(",")
    }

    /// The report before anything has run.
    pub fn blank_report(&self, ranks: Option<usize>) -> Report {
        let blank = Report::unfinished(self.label.clone().unwrap_or_default(), self.seed, self.replay_command(ranks));
        let mut report = Report { ranks: vec![machine::bare_rank(0)], ..blank };
        report.judge_hosts();
        report
    }

    /// This command line without what it writes, and with what the environment and the launcher chose.
    fn replay_command(&self, ranks: Option<usize>) -> String {
        const LEFT_OUT: [&str; 8] =
            ["--json", "--html", "--junit", "--prometheus", "--csv", "--output", "--np", "--backend"];
        let mut given = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
        let mut words: Vec<String> = Vec::new();
        while let Some(word) = given.next() {
            match word.split_once('=') {
                _ if word == "--" => words.extend(std::iter::once(word).chain(given.by_ref())),
                Some((flag, _)) if LEFT_OUT.contains(&flag) => {}
                None if LEFT_OUT.contains(&word.as_str()) => drop(given.next()),
                _ => words.push(word),
            }
        }
        let np = ranks.map(|ranks| ["--np".into(), ranks.to_string()]);
        words.splice(1..1, np.into_iter().flatten().chain(["--backend".into(), self.backend_list()]));
        format!("rankproof {}", shell_words::join(words))
    }
}

/// Parses an enum by its names, which the help then lists.
pub fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantNames + FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|name| name.parse())
}

pub fn without_repeats<T: Copy + PartialEq>(list: &[T]) -> Vec<T> {
    list.iter().enumerate().filter(|&(place, item)| !list[..place].contains(item)).map(|(_, &item)| item).collect()
}

pub fn three<T: FromStr>(text: &str, separator: char) -> Option<[T; 3]> {
    let numbers: Option<Vec<T>> = text.split(separator).map(|number| number.trim().parse().ok()).collect();
    numbers?.try_into().ok()
}

pub fn shape(text: &str) -> Result<[usize; 3], &'static str> {
    three(text, 'x').ok_or("expected three lengths, such as 128x128x128")
}

pub fn percent(text: &str) -> Result<f64, String> {
    let number = text.trim_end_matches('%').parse().ok();
    number
        .filter(|number: &f64| number.is_finite() && *number >= 0.0)
        .ok_or_else(|| "expected a percentage, such as 10".into())
}

fn seconds(text: &str) -> Result<Duration, String> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or_else(|| "expected a positive number of seconds".into())
}
