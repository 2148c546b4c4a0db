use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rankproof_ranks::deadline;
use rankproof_report::peers::SlowMargin;
use rankproof_report::{self as report, Ceiling, Report, SameBits, Stage, Status};

use crate::examination::{Examination, Examined};
use crate::{Case, FaultKind, Injection, Judge, Output, SetUp, Site, Turn, Unsupported, Workload, ceiling, entry};

/// A rank is named slow only if it is so in this many further runs of the case.
const RETESTS: usize = 2;
const RETEST_REPEATS: usize = 11;

/// How thoroughly cases are run.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The number of timed repeats. Without it, each case has its own, cut short by `time_limit`.
    pub repeats: Option<usize>,
    /// How long one case may go on repeating.
    pub time_limit: Duration,
    /// A fault to plant in the together stage, or in both if it is `slow`.
    pub injection: Option<Injection>,
    /// Whether to measure the hardware's ceilings.
    pub ceilings: bool,
    /// When a rank of the alone stage is slow.
    pub slow_margin: SlowMargin,
    /// By id and input, the digests of results that are the same everywhere.
    pub golden: BTreeMap<(String, String), String>,
}

impl Default for Settings {
    /// Two repeats, and nothing else.
    fn default() -> Self {
        Self {
            repeats: Some(2),
            time_limit: Duration::ZERO,
            injection: None,
            ceilings: false,
            slow_margin: SlowMargin::from_percent(None),
            golden: BTreeMap::new(),
        }
    }
}

/// The [`Judge`] that checks and times every case, and adds it to rank 0's report.
pub struct Suite<'a> {
    pub(crate) site: &'a Site,
    /// They may be changed between workloads.
    pub settings: Settings,
    pub(crate) report: &'a mut Report,
    after_case: &'a mut dyn FnMut(&Report) -> Result<()>,
    /// The site of the workload that is running: `site`, or this rank alone.
    computing: Site,
    stage: Stage,
    /// Whether cases have run before, and replace their entries.
    repeating: bool,
    found_wrong: bool,
    /// The places in the report of the cases that the injected fault struck, on rank 0.
    pub(crate) struck: Vec<usize>,
}

impl<'a> Suite<'a> {
    /// Rank 0's `report` must list the ranks. It is shown to `after_case` whenever it changes.
    pub fn new(
        site: &'a Site,
        settings: Settings,
        report: &'a mut Report,
        after_case: &'a mut dyn FnMut(&Report) -> Result<()>,
    ) -> Self {
        let (computing, stage) = (site.clone(), Stage::Together);
        Self {
            site,
            settings,
            report,
            after_case,
            computing,
            stage,
            repeating: false,
            found_wrong: false,
            struck: Vec::new(),
        }
    }

    /// Runs those of the site's backends that `workload` has. Collective.
    pub fn run(&mut self, workload: &dyn Workload, stage: Stage) -> Result<Option<Output>> {
        let mut site = self.site.narrowed_to(workload);
        if stage == Stage::Alone {
            site.group = site.group.split(site.group.rank());
        }
        (self.computing, self.stage) = (site.clone(), stage);
        if site.backends.is_empty() { Ok(None) } else { workload.run(&site, self) }
    }

    /// Calls `round` with the time left, until `duration` has passed or a result is wrong. A case that
    /// runs again must keep its bits, and replaces its entry, so the report does not grow. Collective.
    pub fn repeat_for(
        &mut self,
        duration: Duration,
        mut round: impl FnMut(&mut Self, Duration) -> Result<()>,
    ) -> Result<()> {
        let start = Instant::now();
        loop {
            round(self, duration.saturating_sub(start.elapsed()))?;
            self.repeating = true;
            if self.found_wrong || self.site.group.any(start.elapsed() >= duration) {
                return Ok(());
            }
        }
    }

    /// Whether any ranks are held against each other for speed. Collective.
    pub fn judges_speed(&self) -> bool {
        self.site.backends.iter().any(|&backend| self.judges_speed_on(backend))
    }

    fn judges_speed_on(&self, backend: report::Backend) -> bool {
        self.site.group.any(!self.settings.slow_margin.judged(&self.report.ranks, backend).is_empty())
    }

    /// Whether the injected fault has found a place to strike. Collective.
    pub fn fault_was_planted(&self) -> bool {
        self.site.group.any(!self.struck.is_empty())
    }

    fn ceiling(&mut self, case: &Case) -> Result<Option<f64>> {
        if !(self.settings.ceilings && case.has_ceiling) || self.stage == Stage::Alone {
            return Ok(None);
        }
        let (limit, gpu) = (case.limit, case.backend.uses_gpu());
        if let Some(known) = self.report.ceilings.iter().find(|known| (known.limit, known.gpu) == (limit, gpu)) {
            return Ok(Some(known.per_second));
        }
        let per_second = ceiling::measure(limit, &self.site.group, gpu.then(|| self.site.device()))
            .context("measuring a ceiling")?;
        self.report.ceilings.push(Ceiling { limit, gpu, per_second });
        Ok(Some(per_second))
    }

    /// Rank 0's entry, and this rank's result.
    fn examine(
        &mut self,
        case: &Case,
        set_up: SetUp,
        repeats: Option<usize>,
        turn: Turn,
    ) -> Result<(Option<report::Case>, Vec<f64>)> {
        let (world, ceiling) = (&self.site.group, self.ceiling(case)?);
        let applies = |fault: &Injection| {
            fault.rank == world.rank() && (self.stage == Stage::Together || fault.kind == FaultKind::Slow)
        };
        let examination = Examination {
            case,
            group: &self.computing.group,
            world,
            repeats,
            time_limit: self.settings.time_limit,
            fault: self.settings.injection.filter(applies).map(|injection| injection.kind),
            seed: self.site.seed,
            turn: Turn { count: world.largest(turn.count), ..turn },
        };
        let Examined { findings, samples, result } = examination.run(set_up)?;
        let Some(findings) = world.gather(&findings) else { return Ok((None, result)) };
        if findings.iter().any(|rank| rank.fault_planted) {
            self.struck.push(self.report.cases.len());
        }
        Ok((Some(entry::examined(self.report, case, self.stage, &findings, samples, ceiling)), result))
    }

    /// Examines an alone case whose times are compared. Collective.
    fn examine_speed(&mut self, case: &Case, set_up: SetUp) -> Result<Option<report::Case>> {
        let Site { group: world, on_node, .. } = self.site;
        let margin = self.settings.slow_margin;
        let turn = self.site.sharers(case.backend);
        let (mut entry, _) = self.examine(case, set_up, self.settings.repeats, turn)?;
        let slow_in = |report: &Report, entry: &Option<report::Case>| {
            let right = entry.as_ref().filter(|entry| entry.status == Status::Pass);
            right.map(|entry| margin.slow_ranks(&report.ranks, entry)).unwrap_or_default()
        };
        let mut slow = slow_in(self.report, &entry);
        for _ in 0..RETESTS {
            if !world.any(!slow.is_empty()) {
                return Ok(entry);
            }
            // With the node to itself, a rank is not slowed by its neighbours' use of links and cores.
            entry = self.examine(case, set_up, Some(RETEST_REPEATS), *on_node)?.0;
            slow = slow_in(self.report, &entry).into_iter().filter(|(rank, _)| slow.contains_key(rank)).collect();
        }
        let is_slow = world.broadcast(0, Some(slow.clone())).contains_key(&world.rank());
        let telemetry = (is_slow && case.backend.uses_gpu()).then(|| {
            let readings = self.site.device().identity().and_then(|gpu| gpu.telemetry());
            readings.unwrap_or_else(|error| BTreeMap::from([("unavailable:".into(), error.to_string())]))
        });
        if let Some((entry, mut telemetry)) = entry.as_mut().zip(world.gather(&telemetry)) {
            for (&rank, ratio) in &slow {
                let cause = format!("{ratio:.2}× the median time of like devices, and slow in {RETESTS} retests");
                entry.reason.get_or_insert_with(|| format!("{}: {cause}", self.report.describe_ranks(&[rank])));
                self.report.accuse(vec![rank], format!("{}: {cause}", entry.title())).telemetry =
                    telemetry[rank].take().unwrap_or_default();
                entry.status = Status::Slow;
                entry.slow_ranks.push(rank);
            }
        }
        Ok(entry)
    }

    /// Adds rank 0's `entry` to the report, and tells every rank whether it is right.
    pub(crate) fn publish(&mut self, entry: Option<report::Case>) -> Result<bool> {
        let shown = entry.map_or(Ok(false), |entry| {
            let wrong = self.record(entry);
            (self.after_case)(self.report).map(|()| wrong)
        });
        let wrong = self.site.group.any(self.site.group.agree(shown)?);
        self.found_wrong |= wrong;
        Ok(!wrong)
    }

    /// Says whether the case is wrong.
    fn record(&mut self, mut entry: report::Case) -> bool {
        let golden = self.settings.golden.get(&(entry.id.clone(), entry.input.clone()));
        let golden = golden.filter(|_| entry.same_bits == SameBits::Everywhere).map(String::as_str);
        entry::check_digest(self.report, &mut entry, "golden digest", golden);
        let earlier = self.report.cases.iter().position(|earlier| self.repeating && earlier.key() == entry.key());
        let earlier_digest = earlier
            .filter(|_| entry.same_bits > SameBits::Never)
            .and_then(|place| self.report.cases[place].digest.as_deref());
        entry::check_digest(self.report, &mut entry, "digest of the round before", earlier_digest);

        for failure in entry.failures.iter().filter(|failure| !failure.ranks.is_empty()) {
            self.report.accuse(failure.ranks.clone(), format!("{}: {failure}", entry.title()));
        }
        let wrong = entry.status == Status::Wrong;
        match earlier.map(|place| &mut self.report.cases[place]) {
            Some(earlier) if earlier.status.verdict() > entry.status.verdict() => {}
            Some(earlier) => *earlier = entry,
            None => self.report.cases.push(entry),
        }
        wrong
    }
}

impl Judge for Suite<'_> {
    fn case(&mut self, case: Case, set_up: SetUp) -> Result<Option<Vec<f64>>> {
        let blank = entry::blank(&case, self.stage, self.computing.group.size(), Status::Unsupported);
        deadline::enter(blank.title());
        let is_compared = self.stage == Stage::Alone && self.settings.slow_margin.excess_in(blank.workload()).is_some();
        let outcome = if is_compared && self.judges_speed_on(case.backend) {
            self.examine_speed(&case, set_up).map(|entry| (entry, None))
        } else {
            self.examine(&case, set_up, self.settings.repeats, Turn::ONLY).map(|(entry, result)| (entry, Some(result)))
        };
        let (entry, result) = match outcome {
            Ok(examined) => examined,
            Err(error) => {
                let Unsupported(reason) = error.downcast().context(blank.title())?;
                (self.site.group.is_root().then_some(report::Case { reason: Some(reason), ..blank }), None)
            }
        };
        let is_right = self.publish(entry)?;
        Ok(result.filter(|_| is_right))
    }
}
