//! The command that runs a failing case again, on the same GPUs.

use rankproof_report::{Rank, Report, Run, Stage};

use crate::findings::{Blame, Finding};

/// An outlier shows only beside a majority of like ranks.
const RANKS_FOR_A_VOTE: usize = 3;

/// A bad link shows only beside a good one between two other hosts.
const HOSTS_FOR_A_FABRIC: usize = 4;

/// Takes each of `flags` out of `words`, with its value, and returns the last such value.
pub fn remove_flags(words: &mut Vec<String>, flags: &[&str]) -> Option<String> {
    let (mut given, mut removed) = (std::mem::take(words).into_iter(), None);
    while let Some(word) = given.next() {
        match word.split_once('=') {
            _ if word == "--" => words.extend(std::iter::once(word).chain(given.by_ref())),
            Some((flag, value)) if flags.contains(&flag) => removed = Some(value.into()),
            None if flags.contains(&word.as_str()) => removed = given.next(),
            _ => words.push(word),
        }
    }
    removed
}

/// For a finding that is located.
pub(crate) fn command(report: &Report, runs: &[Run], finding: &Finding) -> String {
    let run = &runs[runs.partition_point(|run| run.ranks.end <= finding.ranks[0]).min(runs.len() - 1)];
    let mut words = shell_words::split(&run.command).unwrap_or_default();
    // Selftest's cases are not those that were running when it lost a rank, and `verify` needs all its GPUs.
    if words.get(1).is_none_or(|command| command == "selftest" || command == "verify") {
        return run.command.clone();
    }
    let members = members(report, run, finding);
    let mut added = Vec::new();
    if let Some(case) = &finding.case {
        remove_flags(&mut words, &["--backend", "--case", "--only", "--expect-gpus"]);
        // Only `run` has several inputs for one case, and knows their names before it reads them.
        let [_, with_stage, with_input] = case.selectors();
        let selector = if words[1] == "run" { with_input } else { with_stage };
        added.extend(["--backend".into(), case.backend.to_string(), "--case".into(), selector]);
    }
    remove_flags(&mut words, &["--np", "--expect-ranks"]);
    if let Some(injection) = remove_flags(&mut words, &["--inject"])
        && let Some((fault, victim)) = injection.split_once('@')
        && let Some(place) = members.iter().position(|rank| victim.parse() == Ok(rank.wrapping_sub(run.ranks.start)))
    {
        added.extend(["--inject".into(), format!("{fault}@{place}")]);
    }
    let end = words.len().min(2);
    words.splice(end..end, added);

    let members: Vec<&Rank> = members.into_iter().map(|rank| &report.ranks[rank]).collect();
    if report.ranks.iter().all(|rank| rank.host == members[0].host) {
        words.splice(end..end, ["--np".into(), members.len().to_string()]);
        return shell_words::join(on_gpus_of(&members).into_iter().chain(words));
    }
    let on_host = |ranks: &[&Rank]| {
        let place =
            ["-host".into(), format!("{}:{}", ranks[0].host, ranks.len()), "-n".into(), ranks.len().to_string()];
        shell_words::join(place.into_iter().chain(on_gpus_of(ranks)).chain(words.clone()))
    };
    let programs: Vec<String> = members.chunk_by(|left, right| left.host == right.host).map(on_host).collect();
    format!("mpiexec --bind-to none {}", programs.join(" : "))
}

/// The ranks that the replay needs, host by host.
fn members(report: &Report, run: &Run, finding: &Finding) -> Vec<usize> {
    let stage = finding.case.as_ref().map(|case| case.stage);
    if stage == Some(Stage::Alone) && finding.blame == Blame::Own {
        return finding.ranks.clone();
    }
    let host = |rank: usize| &report.ranks[rank].host;
    let of_run = run.ranks.start..run.ranks.end.min(report.ranks.len());
    let mut members: Vec<usize> =
        of_run.filter(|&rank| finding.ranks.iter().any(|&accused| host(accused) == host(rank))).collect();
    let tests_fabric = report.cases.iter().any(|case| case.fabric.is_some() && Some(case.name()) == finding.case);
    let least = match (finding.blame, stage) {
        _ if tests_fabric => HOSTS_FOR_A_FABRIC * members.len(),
        (Blame::Outlier, _) => RANKS_FOR_A_VOTE,
        // The halos and other messages of a shared case exist only between ranks.
        (_, Some(Stage::Together)) => run.ranks.len().clamp(1, 2),
        _ => 1,
    };
    let others: Vec<usize> = (0..report.ranks.len())
        .filter(|rank| !members.contains(rank))
        .take(least.saturating_sub(members.len()))
        .collect();
    members.extend(others);
    members.sort_by_key(|&rank| host(rank));
    members
}

/// The words before a command that show it only the GPUs of these ranks, in their order.
fn on_gpus_of(ranks: &[&Rank]) -> Vec<String> {
    let mut uuids: Vec<&str> = Vec::new();
    for gpu in ranks.iter().flat_map(|rank| &rank.gpus) {
        if !uuids.contains(&gpu.uuid.as_str()) {
            uuids.push(&gpu.uuid);
        }
    }
    if uuids.is_empty() { Vec::new() } else { vec!["env".into(), format!("CUDA_VISIBLE_DEVICES={}", uuids.join(","))] }
}
