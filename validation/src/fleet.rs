//! A simulated fleet: the observations that hosts with planted faults would make. It needs no GPU and no clock.

use std::collections::BTreeMap;

use rankproof_numerics::Seeded;
use rankproof_report::hardware::{
    self, Counters, GpuTest, Health, Mismatch, Observed, Part, Path, Rate, Unit, UnitTest,
};
use rankproof_report::{
    Backend, Case, CaseName, Cause, Ending, Estimate, Failure, Gpu, Observation, Rank, Report, SameBits, Speed, Stage,
    Status,
};
use rankproof_verdict::{Expectations, judge, merge, record};

/// When the fleet is tested, in seconds since 1970.
pub const NOW: u64 = 1_800_000_000;
const DAY: u64 = 24 * 3600;

/// What is the matter with one host. A fault of one GPU is on the host's last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Planted {
    /// A GPU misses a bound.
    WrongValue,
    /// A GPU meets its bounds with other bits than its like.
    OtherBits,
    /// A GPU takes 1.3 times as long.
    SlowGpu,
    /// All GPUs of the host do.
    SlowHost,
    /// A GPU's link to the host takes twice as long.
    SlowHostLink,
    /// One lane of one multiprocessor has wrong bf16 products.
    BadUnit,
    /// A GPU counts an uncorrectable ECC error during the run.
    Unhealthy,
    /// A GPU's memory has half its rate, in the test that needs no other GPU.
    BelowNominal,
    /// The driver does not start.
    DeadDriver,
    /// A rank stops in the last case.
    Hang,
    /// A rank is killed in the last case.
    Death,
    /// A GPU is wrong, and the job is killed before the last case.
    WrongThenKilled,
    /// A library is missing.
    MissingLibrary,
    /// The host writes no report.
    NoReport,
    /// Its report is 90 days old.
    StaleReport,
    /// It ran only the first case.
    FewCases,
    /// It has another cuBLAS, and so other bits.
    OtherLibrary,
    /// Another process uses a GPU, which makes that slow.
    BusyGpu,
}

/// Hosts with the same number of GPUs.
#[derive(Clone, Debug)]
pub struct Fleet {
    /// How many hosts there are.
    pub hosts: usize,
    /// Each has this many GPUs.
    pub gpus_per_host: usize,
    /// By the host's number.
    pub planted: BTreeMap<usize, Planted>,
    /// Seed of the noise in its times.
    pub seed: u64,
}

impl Fleet {
    /// The name of a host.
    pub fn host(number: usize) -> String {
        format!("n{number:03}")
    }

    /// All hosts in one job.
    pub fn as_one_job(&self) -> Report {
        self.run(0..self.hosts)
    }

    /// The report of each host that writes one when it is tested by itself.
    pub fn reports(&self) -> Vec<Report> {
        let writes_one = |host: &usize| self.planted.get(host) != Some(&Planted::NoReport);
        (0..self.hosts).filter(writes_one).map(|host| self.run(host..host + 1)).collect()
    }

    /// Those reports merged, with every host expected.
    pub fn host_by_host(&self) -> Report {
        let hosts = (0..self.hosts).map(Self::host).collect();
        merge(self.reports(), &Expectations { hosts, now: NOW, ..Expectations::default() })
    }

    fn run(&self, hosts: std::ops::Range<usize>) -> Report {
        let gpus: Vec<Slot> =
            hosts.flat_map(|host| (0..self.gpus_per_host).map(move |index| self.slot(host, index))).collect();
        let has = |planted| gpus.iter().position(|gpu| gpu.own == Some(planted));
        let started = if has(Planted::StaleReport).is_some() { NOW - 90 * DAY } else { NOW };
        let mut report = Report::unfinished(String::new(), 1, "rankproof run --backend cuda,vendor".into(), started);
        let mut observe = |observation| record(&mut report, observation);
        observe(Observation::Ranks(
            gpus.iter().enumerate().map(|(rank, gpu)| gpu.rank(rank)).collect(),
            BTreeMap::new(),
        ));

        let cases = self.cases(&gpus);
        let last = cases.last().map(Case::name);
        let stops = [
            (Planted::DeadDriver, 0, Cause::Hardware, "the GPU does not work", None),
            (Planted::MissingLibrary, 0, Cause::SetUp, "libcublas was not found", None),
            (Planted::Hang, cases.len() - 1, Cause::Hung, "made no progress", last.clone()),
            (Planted::Death, cases.len() - 1, Cause::Died, "died", last),
        ];
        let stop = stops.into_iter().find_map(|(planted, cases, cause, message, case)| {
            Some((cases, Ending::of_rank(has(planted)?, cause, message, case)))
        });
        let is_killed = has(Planted::WrongThenKilled).is_some();
        let finished = match &stop {
            Some((cases, _)) => *cases,
            None if has(Planted::FewCases).is_some() => 1,
            None => cases.len() - usize::from(is_killed),
        };
        cases.into_iter().take(finished).for_each(|case| observe(Observation::Case(Box::new(case))));
        stop.into_iter().for_each(|(_, ending)| observe(Observation::Ending(ending)));
        if !is_killed {
            observe(Observation::Finished);
        }
        judge(&mut report);
        report
    }

    fn slot(&self, host: usize, index: usize) -> Slot {
        let of_host = self.planted.get(&host).copied();
        let noise = Seeded::new(self.seed, "noise").child(host).child(index);
        Slot { host, index, of_host, own: of_host.filter(|_| index + 1 == self.gpus_per_host), noise }
    }

    fn cases(&self, gpus: &[Slot]) -> Vec<Case> {
        let case = |id: &str, backend, stage| {
            let name = CaseName { id: id.into(), backend, stage, input: "simulated".into() };
            let rank_count = if stage == Stage::Together { gpus.len() } else { 1 };
            Case { rank_count, same_bits: SameBits::RankCounts, ..Case::new(name, Status::Pass) }
        };
        let timed = |id, speed| {
            let measurement = |number| gpus.iter().map(|gpu| gpu.seconds(speed, number)).collect();
            Case {
                speed: Some(speed),
                rank_seconds: measurement(0),
                retest_seconds: vec![measurement(1)],
                ..case(id, Backend::Cuda, Stage::Alone)
            }
        };
        let mut solve = case("poisson/solve", Backend::Vendor, Stage::Alone);
        for (rank, gpu) in gpus.iter().enumerate() {
            let digest = match (gpu.of_host, gpu.own) {
                (_, Some(Planted::WrongValue | Planted::WrongThenKilled)) => {
                    solve.failures.push(Failure::of_digest(vec![rank], "potential"));
                    continue;
                }
                (_, Some(Planted::OtherBits)) => format!("odd {}", gpu.host),
                (Some(Planted::OtherLibrary), _) => "of another library".into(),
                _ => "usual".into(),
            };
            solve.rank_digests.entry(digest).or_default().push(rank);
        }
        let shared = case("sparse/spmv/csr", Backend::Cuda, Stage::Together);
        let of_gpus = |id, observe: fn(&Slot) -> Observed| {
            let test = |(rank, gpu): (usize, &Slot)| GpuTest { rank, uuid: gpu.uuid(), observed: observe(gpu) };
            Case { gpus: gpus.iter().enumerate().map(test).collect(), ..case(id, Backend::Cuda, Stage::Alone) }
        };
        vec![
            timed("device/copy", Speed::Device),
            timed("links/upload/bandwidth", Speed::HostLink),
            of_gpus("units/instructions", Slot::units),
            of_gpus("speed/nominal", Slot::speed),
            of_gpus("health/counters", Slot::health),
            solve,
            shared,
        ]
    }
}

/// One GPU of the fleet.
struct Slot {
    host: usize,
    index: usize,
    of_host: Option<Planted>,
    /// The host's fault, if this is the GPU that has it.
    own: Option<Planted>,
    noise: Seeded,
}

impl Slot {
    fn uuid(&self) -> String {
        format!("GPU-{}-{}", self.host, self.index)
    }

    fn units(&self) -> Observed {
        let part = Part::Unit { unit: Unit::MmaBf16, multiprocessor: Some(77), lanes: vec![9] };
        let wrong = Mismatch { part, detail: "wgmma_bf16 differs from the other multiprocessors".into() };
        Observed::Units(UnitTest {
            units: vec![Unit::F64, Unit::MmaBf16],
            tested_multiprocessors: 132,
            total_multiprocessors: 132,
            mismatches: Vec::from_iter((self.own == Some(Planted::BadUnit)).then_some(wrong)),
        })
    }

    /// One GPU in twenty has a first measurement that a neighbour spoils.
    fn speed(&self) -> Observed {
        let is_busy = self.own == Some(Planted::BusyGpu);
        let rate = if is_busy || self.own == Some(Planted::BelowNominal) { 1.5e12 } else { 3e12 };
        let measured = if self.noise.bits(0).is_multiple_of(20) { rate / 3.0 } else { rate };
        Observed::Speed(Box::new(hardware::Speed {
            rates: vec![Rate { path: Path::Memory, nominal: Some(3.35e12), measured, retest: Some(rate) }],
            processes: Some(1 + usize::from(is_busy)),
            ..Default::default()
        }))
    }

    /// Healthy GPUs correct an error now and then.
    fn health(&self) -> Observed {
        let counters = |uncorrectable| Counters {
            uncorrectable_ecc_errors: Some(uncorrectable),
            corrected_ecc_errors: Some(self.noise.bits(1) % 3),
            ..Counters::default()
        };
        let after = counters((self.own == Some(Planted::Unhealthy)).into());
        Observed::Health(Box::new(Health { before: counters(0), after, ..Health::default() }))
    }

    fn rank(&self, rank: usize) -> Rank {
        let gpu = Gpu {
            uuid: self.uuid(),
            name: "Model A".into(),
            pci_address: format!("0000:{:02}:00.0", self.index),
            index: Some(self.index as u32),
            serial: None,
            busy: self.own == Some(Planted::BusyGpu),
        };
        let cublas = if self.of_host == Some(Planted::OtherLibrary) { "13.1.0" } else { "13.0.0" };
        let stack = [("libcublas".into(), cublas.into())].into();
        Rank {
            rank,
            host: Fleet::host(self.host),
            cpu: "CPU A".into(),
            threads: 8,
            gpus: vec![gpu],
            shares_gpu: false,
            stack,
        }
    }

    /// Healthy GPUs differ by 4% and their links by 30%. Each repeat has jitter and may be interrupted, and
    /// on one GPU in twenty a neighbour spoils one whole measurement.
    fn seconds(&self, speed: Speed, measurement: usize) -> Option<Estimate> {
        let (spread, fault) = match (speed, self.of_host, self.own) {
            (_, _, Some(Planted::BusyGpu)) | (Speed::HostLink, _, Some(Planted::SlowHostLink)) => (0.04, 2.3),
            (Speed::HostLink, ..) => (0.3, 1.0),
            (_, Some(Planted::SlowHost), _) | (_, _, Some(Planted::SlowGpu)) => (0.04, 1.3),
            _ => (0.04, 1.0),
        };
        let draws = self.noise.child(speed as usize);
        let is_spoilt = draws.bits(0) % 40 == measurement as u64;
        let typical = 1e-3 * fault * (1.0 + spread * draws.uniform(1)) * if is_spoilt { 3.0 } else { 1.0 };
        let repeat = |repeat| {
            let draws = draws.child(2 + measurement).child(repeat);
            typical * (1.0 + 0.02 * draws.uniform(0)) * if draws.uniform(1) < 0.1 { 5.0 } else { 1.0 }
        };
        Estimate::of(&std::array::from_fn::<_, 11, _>(repeat))
    }
}
