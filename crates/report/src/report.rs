use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Backend, Case, Status, Verdict};

/// The version of the JSON format that this build writes.
pub const SCHEMA: u32 = 1;

/// Everything that one run found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    /// The version of the format.
    pub schema: u32,
    /// It stays `error` until the run has ended.
    pub verdict: Verdict,
    /// Why the run could not finish.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The user's `--label`.
    pub label: String,
    /// What all generated data follows from.
    pub seed: u64,
    /// A command that repeats the run.
    pub command: String,
    /// When it started, in seconds since 1970.
    pub started: u64,
    /// Where each rank ran.
    pub ranks: Vec<Rank>,
    /// For each host, the GPUs that its ranks could see and did not test.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub untested_gpus: BTreeMap<String, Vec<Gpu>>,
    /// What the run says of each host.
    pub hosts: BTreeMap<String, HostStatus>,
    /// The ranks and links at fault.
    pub suspects: Vec<Suspect>,
    /// The cases that have finished, in order.
    pub cases: Vec<Case>,
    /// The hardware's limits, measured in this run.
    pub ceilings: Vec<Ceiling>,
    /// The versions of rank 0's driver, CUDA libraries, MPI and build, and its CPU.
    pub stack: BTreeMap<String, String>,
}

/// Where one rank ran.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Rank {
    /// Its number.
    pub rank: usize,
    /// The name of its host.
    pub host: String,
    /// The model of that host's CPU.
    pub cpu: String,
    /// Its CPU threads.
    pub threads: usize,
    /// The GPUs that it tested.
    pub gpus: Vec<Gpu>,
    /// Whether another rank used one of them too.
    pub shares_gpu: bool,
}

/// What is known of a host, from the least telling to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum HostStatus {
    /// Its run ended early, or failed in a way that neither accuses nor clears it.
    Untested,
    /// Everything ran, and nothing points at it.
    Passed,
    /// It is at fault, and should be drained.
    Failed,
}

/// One GPU.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Gpu {
    /// As `nvidia-smi -L` prints it.
    pub uuid: String,
    /// The model.
    pub name: String,
    /// Domain, bus, device and function.
    pub pci_address: String,
}

/// A rank, or a link between two, that is at fault.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Suspect {
    /// One rank, or the two ends of a link.
    pub ranks: Vec<usize>,
    /// The first case that it failed, and how.
    pub reason: String,
    /// A command that repeats the failure.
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
    /// The report of a run that has not finished.
    pub fn unfinished(label: String, seed: u64, command: String) -> Self {
        Self {
            schema: SCHEMA,
            verdict: Verdict::Error,
            error: Some("the run did not finish".into()),
            label,
            seed,
            command,
            started: SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs()),
            ranks: Vec::new(),
            untested_gpus: BTreeMap::new(),
            hosts: BTreeMap::new(),
            suspects: Vec::new(),
            cases: Vec::new(),
            ceilings: Vec::new(),
            stack: BTreeMap::new(),
        }
    }

    /// Sets the verdict from the cases and from the `error` that ended the run, if one did.
    /// A run that checked nothing is an error.
    pub fn conclude(&mut self, error: Option<String>) {
        let of_cases = self.cases.iter().filter_map(|case| case.status.verdict()).max();
        self.error = error.or_else(|| of_cases.is_none().then(|| "nothing was checked: no case is supported".into()));
        self.verdict = of_cases.max(self.error.as_ref().map(|_| Verdict::Error)).unwrap_or(Verdict::Error);
        self.judge_hosts();
    }

    /// Sets `hosts` from the suspects and the verdict.
    pub fn judge_hosts(&mut self) {
        let unlocated = self
            .cases
            .iter()
            .any(|case| case.status == Status::Wrong && case.failures.iter().all(|failure| failure.ranks.is_empty()));
        let one_host = self.ranks.iter().all(|rank| rank.host == self.ranks[0].host);
        let unaccused = match (unlocated, &self.error) {
            (true, _) if one_host => HostStatus::Failed,
            (false, None) => HostStatus::Passed,
            _ => HostStatus::Untested,
        };
        self.hosts = self.ranks.iter().map(|rank| (rank.host.clone(), unaccused)).collect();
        for suspect in &self.suspects {
            let hosts: BTreeSet<_> =
                suspect.ranks.iter().filter_map(|&rank| Some(&self.ranks.get(rank)?.host)).collect();
            for &host in &hosts {
                // Either end of a link between two hosts may be healthy.
                let status = self.hosts.get_mut(host).expect("every rank's host is listed");
                *status = if hosts.len() == 1 || *status == HostStatus::Failed {
                    HostStatus::Failed
                } else {
                    HostStatus::Untested
                };
            }
        }
    }

    /// The cases that are not unsupported.
    pub fn checked_cases(&self) -> impl Iterator<Item = &Case> {
        self.cases.iter().filter(|case| case.status != Status::Unsupported)
    }

    /// The names of the hosts with this status.
    pub fn hosts_that_are(&self, status: HostStatus) -> Vec<&str> {
        self.hosts.iter().filter(|&(_, &known)| known == status).map(|(host, _)| host.as_str()).collect()
    }

    /// Accuses `ranks`, unless they stand accused already.
    pub fn accuse(&mut self, ranks: Vec<usize>, reason: String) -> &mut Suspect {
        let known = self.suspects.iter().position(|suspect| suspect.ranks == ranks).unwrap_or_else(|| {
            self.suspects.push(Suspect { ranks, reason, replay: self.command.clone(), telemetry: BTreeMap::new() });
            self.suspects.len() - 1
        });
        &mut self.suspects[known]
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
