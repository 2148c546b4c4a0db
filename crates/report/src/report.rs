use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::fabric::Link;
use crate::figures::History;
use crate::hardware::{Coverage, Part};
use crate::{Backend, Case, Cause, Ending, Gpu, Rank, Status, Verdict};

/// The version of the JSON format that this build writes.
pub const SCHEMA: u32 = 1;

/// What one run, or a merge of several, observed and concluded.
///
/// The conclusions are `verdict`, `error`, `hosts`, `reasons`, `suspects`, `coverage` and `links`, and each case's
/// `status`, `reason` and `slow_ranks`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    /// The version of the format.
    pub schema: u32,
    /// Until the run has ended, it is `error` or worse.
    pub verdict: Verdict,
    /// Why the run could not finish.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The user's `--label`.
    pub label: String,
    /// Seed of the generated data.
    pub seed: u64,
    /// A command that repeats the run.
    pub command: String,
    /// The user's files that it computed on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub input_files: Vec<InputFile>,
    /// When it started, in seconds since 1970.
    pub started: u64,
    /// How long it had run when this was written. A merge has the times of its oldest run. Reports of
    /// 0.1.0 lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub elapsed_seconds: Option<u64>,
    /// The user's `--slow-margin`, in percent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slow_margin: Option<f64>,
    /// In a merged report, the runs that it was made from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub runs: Vec<Run>,
    /// Where each rank ran.
    pub ranks: Vec<Rank>,
    /// For each host, the GPUs that its ranks could see and did not test.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub untested_gpus: BTreeMap<String, Vec<Gpu>>,
    /// What the run says of each host.
    pub hosts: BTreeMap<String, HostStatus>,
    /// Why each host that did not pass is failed or untested.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub reasons: BTreeMap<String, String>,
    /// The hosts whose report a merge found missing, stale or incomplete, and which of these.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub gaps: BTreeMap<String, String>,
    /// Why the run stopped early, in the order in which that became known.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub endings: Vec<Ending>,
    /// The ranks and links at fault.
    pub suspects: Vec<Suspect>,
    /// How much of each GPU was tested.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub coverage: Vec<Coverage>,
    /// The rates between the pairs of ranks that were measured.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<Link>,
    /// In a merge of reports from different days: for each GPU's UUID and each run's start, what was measured.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub history: History,
    /// The cases that have finished, in order.
    pub cases: Vec<Case>,
    /// The hardware's limits, measured in this run.
    pub ceilings: Vec<Ceiling>,
    /// The versions of rank 0's driver, CUDA libraries, MPI and build, and its CPU.
    pub stack: BTreeMap<String, String>,
}

/// One input of a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct InputFile {
    /// The last part of its path.
    pub name: String,
    /// A fingerprint of its unpacked bytes.
    pub digest: String,
}

/// One of the runs in a merged report.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Run {
    /// The numbers that its ranks have in the merged report.
    pub ranks: Range<usize>,
    /// Seed of its generated data.
    pub seed: u64,
    /// A command that repeats it.
    pub command: String,
}

/// One thing that a run adds to its report.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Observation {
    /// Where the ranks run, and for each host the visible GPUs that none of them uses.
    Ranks(Vec<Rank>, BTreeMap<String, Vec<Gpu>>),
    /// A limit of the hardware.
    Ceiling(Ceiling),
    /// A case that has run.
    Case(Box<Case>),
    /// A reason why the run stops early.
    Ending(Ending),
    /// The run is over, and nothing more will be observed.
    Finished,
}

/// What is known of a host, from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum HostStatus {
    /// Everything ran, and nothing points at it.
    Passed,
    /// Its run is missing, ended early, or failed in a way that neither accuses nor clears it.
    Untested,
    /// It is at fault, and should be drained.
    Failed,
}

/// A rank, or a link between two, that is at fault.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Suspect {
    /// One rank, or the two ends of a link.
    pub ranks: Vec<usize>,
    /// The worst thing seen on it, and the first of that kind.
    pub reason: String,
    /// The same in a few words, if a test of single GPUs found it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    /// The part of its GPU that is at fault, where that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part: Option<Part>,
    /// A command that runs the failing case again on the same GPUs.
    pub replay: String,
    /// For a slow GPU: its clocks, temperature, throttle reasons and ECC counts, just after the retest.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub telemetry: BTreeMap<String, String>,
}

/// What keeps a case from running faster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Limit {
    /// The bytes read and written per second by a large copy.
    Copy,
    /// The flops per second of a large DGEMM.
    Dgemm,
}

/// A limit as measured on all ranks at once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ceiling {
    /// What was measured.
    pub limit: Limit,
    /// On the GPUs, or else on the CPUs.
    pub gpu: bool,
    /// Bytes or flops per second, summed over the ranks.
    pub per_second: f64,
}

impl Report {
    /// The report of a run that started at this time, in seconds since 1970, and has observed nothing yet.
    pub fn unfinished(label: String, seed: u64, command: String, started: u64) -> Self {
        let ending = Ending::of_job(Cause::Unfinished, "the run did not finish");
        Self {
            schema: SCHEMA,
            verdict: Verdict::Error,
            error: Some(ending.message.clone()),
            label,
            seed,
            command,
            input_files: Vec::new(),
            started,
            elapsed_seconds: Some(0),
            slow_margin: None,
            runs: Vec::new(),
            ranks: Vec::new(),
            untested_gpus: BTreeMap::new(),
            hosts: BTreeMap::new(),
            reasons: BTreeMap::new(),
            gaps: BTreeMap::new(),
            endings: vec![ending],
            suspects: Vec::new(),
            coverage: Vec::new(),
            links: Vec::new(),
            history: History::new(),
            cases: Vec::new(),
            ceilings: Vec::new(),
            stack: BTreeMap::new(),
        }
    }

    /// The runs that it holds, which is one unless it is merged.
    pub fn all_runs(&self) -> Vec<Run> {
        let own = || vec![Run { ranks: 0..self.ranks.len(), seed: self.seed, command: self.command.clone() }];
        if self.runs.is_empty() { own() } else { self.runs.clone() }
    }

    /// The cases that are not unsupported.
    pub fn checked_cases(&self) -> impl Iterator<Item = &Case> {
        self.cases.iter().filter(|case| case.status != Status::Unsupported)
    }

    /// The names of the hosts with this status.
    pub fn hosts_that_are(&self, status: HostStatus) -> Vec<&str> {
        self.hosts.iter().filter(|&(_, &known)| known == status).map(|(host, _)| host.as_str()).collect()
    }

    /// How many times as fast `case` is as the `vendor` case that does its job.
    pub fn speedup(&self, case: &Case) -> Option<f64> {
        let does_its_job = |vendor: &&Case| {
            vendor.backend == Backend::Vendor
                && (&vendor.id, &vendor.input, vendor.stage) == (&case.vendor_id, &case.input, case.stage)
        };
        let vendor = self.cases.iter().find(does_its_job).filter(|_| case.backend == Backend::Cuda)?;
        Some(vendor.median_seconds()? / case.median_seconds()?)
    }

    /// The number of different GPUs that the ranks tested.
    pub fn gpu_count(&self) -> usize {
        self.ranks.iter().flat_map(|rank| &rank.gpus).map(|gpu| &gpu.uuid).collect::<BTreeSet<_>>().len()
    }
}
