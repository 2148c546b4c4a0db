//! Why a run stopped early, and whether that is evidence against a host.

use std::collections::{BTreeMap, BTreeSet};

use rankproof_report::{Cause, Ending, Report, Run, Verdict};

use crate::findings::{Blame, Finding};

/// The accused ranks of each run that stopped early, and its other ranks, which are left untested.
pub(crate) fn findings(report: &Report, runs: &[Run]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for stop in stops(report, runs) {
        let finding = |blame, ranks: Vec<usize>, reason| Finding::new(report, Verdict::Error, blame, ranks, reason);
        for ending in &stop.evidence {
            let accused = finding(Blame::Own, ending.rank.into_iter().collect(), ending.to_string());
            findings.push(Finding { case: ending.case.clone(), ..accused });
        }
        // A host's own error comes before that of the job.
        let own_errors = stop.endings.iter().filter(|ending| matches!(ending.cause, Cause::BadInput | Cause::SetUp));
        findings.extend(
            own_errors.map(|ending| finding(Blame::Nobody, ending.rank.into_iter().collect(), ending.to_string())),
        );
        findings.push(finding(Blame::Nobody, stop.run.ranks.clone().collect(), stop.summary()));
    }
    findings
}

/// The report's `error`, if any run stopped early.
pub(crate) fn summary(report: &Report, runs: &[Run]) -> Option<String> {
    let stops = stops(report, runs);
    let first = stops.first()?.summary();
    Some(match runs.len() {
        1 => first,
        runs => format!("{} of {runs} runs did not finish; the first: {first}", stops.len()),
    })
}

/// A run that stopped early.
struct Stop<'a> {
    run: &'a Run,
    endings: Vec<&'a Ending>,
    /// The endings that count against their rank's hardware.
    evidence: Vec<Ending>,
}

fn stops<'a>(report: &'a Report, runs: &'a [Run]) -> Vec<Stop<'a>> {
    let mut by_run = BTreeMap::<usize, Vec<&Ending>>::new();
    for ending in &report.endings {
        by_run.entry(ending.run.min(runs.len() - 1)).or_default().push(ending);
    }
    let stop = |(run, endings): (usize, Vec<&'a Ending>)| {
        let run = &runs[run];
        // A fault of a whole host is seen by each of its ranks.
        let mut seen = BTreeSet::new();
        let is_new = |ending: &&&Ending| {
            ending.cause == Cause::Hardware && seen.insert((hosts_of(report, ending.rank), ending.message.clone()))
        };
        let of_hardware = endings.iter().filter(is_new).map(|&ending| ending.clone());
        let evidence = of_hardware.chain(lost_ranks(report, run, &endings)).chain(silent_ranks(report, run, &endings));
        Stop { run, evidence: evidence.collect(), endings }
    };
    by_run.into_iter().map(stop).collect()
}

impl Stop<'_> {
    /// The cause that says most. It names its rank, unless the run's first rank has it too.
    fn summary(&self) -> String {
        let order = |ending: &&Ending| {
            let by_cause = match ending.cause {
                Cause::BadInput => 0,
                Cause::SetUp | Cause::Hardware => 1,
                Cause::Hung | Cause::Died => 2,
                Cause::OtherRankFailed => 3,
                Cause::Waited => 4,
                Cause::Unfinished => 5,
            };
            (by_cause, ending.rank)
        };
        let chosen = self.evidence.first().or_else(|| self.endings.iter().copied().min_by_key(order));
        let chosen = chosen.expect("a stop has an ending");
        let first_rank_agrees = self
            .endings
            .iter()
            .any(|ending| ending.rank == Some(self.run.ranks.start) && ending.message == chosen.message);
        match (chosen.rank, chosen.cause) {
            (Some(rank), Cause::BadInput | Cause::SetUp | Cause::Hardware) if !first_rank_agrees => {
                format!("rank {rank}: {chosen}")
            }
            _ => chosen.to_string(),
        }
    }
}

fn hosts_of(report: &Report, ranks: impl IntoIterator<Item = usize>) -> BTreeSet<&str> {
    ranks.into_iter().filter_map(|rank| Some(report.ranks.get(rank)?.host.as_str())).collect()
}

/// The ranks that hung or died within a case, before anything else had gone wrong.
fn lost_ranks(report: &Report, run: &Run, endings: &[&Ending]) -> Vec<Ending> {
    let mut lost = Vec::new();
    for &ending in endings {
        match ending.cause {
            Cause::Hung | Cause::Died if ending.case.is_some() => lost.push(ending.clone()),
            Cause::Unfinished | Cause::Waited => {}
            _ => break,
        }
        // A launcher answers one death by killing the other ranks.
        if ending.cause == Cause::Died {
            break;
        }
    }
    // What most hosts of a job suffer at once has a cause that they share.
    let (hit, all) =
        (hosts_of(report, lost.iter().filter_map(|ending| ending.rank)), hosts_of(report, run.ranks.clone()));
    if hit.len() > 1 && 2 * hit.len() > all.len() { Vec::new() } else { lost }
}

/// A stopped process and a host that is cut off cannot report. If all other ranks waited for them, they
/// are the cause.
fn silent_ranks(report: &Report, run: &Run, endings: &[&Ending]) -> Vec<Ending> {
    let waiting: BTreeSet<usize> = endings.iter().filter_map(|ending| ending.rank).collect();
    let silent: Vec<usize> = run.ranks.clone().filter(|rank| !waiting.contains(rank)).collect();
    let (silent_hosts, waiting_hosts) = (hosts_of(report, silent.iter().copied()), hosts_of(report, waiting));
    // Of two hosts that cannot reach each other, either may be the one that is cut off.
    let is_located = silent_hosts.len() == 1 && (waiting_hosts.len() > 1 || waiting_hosts == silent_hosts);
    let only_waited = endings.iter().all(|ending| ending.cause == Cause::Waited && ending.case.is_some());
    let accuse = |rank| {
        Ending::of_rank(rank, Cause::Hung, format!("does not answer, and {}", endings[0]), endings[0].case.clone())
    };
    if is_located && only_waited { silent.into_iter().map(accuse).collect() } else { Vec::new() }
}
