//! `bench-gate DIR PERCENT`: the decision of `ci/bench-compare`.
//!
//! `DIR/base/ROUND` and `DIR/new/ROUND` hold criterion's results. A machine's speed drifts by more than
//! any margin, so only times of the same round are compared. If a benchmark is slower by the
//! rule of `rankproof compare`, the status is 4. The ids of those that need more rounds go to `DIR/retest`.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rankproof_report::{Estimate, Verdict};
use rankproof_verdict::gate::{Gate, Outcome, Runs};
use serde_json::Value;

/// Noise alone puts so many ratios past the margin too rarely to matter, even among hundreds of benchmarks.
const ROUNDS_TO_FAIL: usize = 8;
/// After so many, a median within half the margin passes, however wide its interval.
const ROUNDS_TO_PASS: usize = 4;
/// The noise that the ratio of one round is taken to have at least.
const LEAST_NOISE: f64 = 0.05;

/// Seconds, by benchmark and round.
type Times = BTreeMap<String, BTreeMap<OsString, f64>>;

fn main() -> ExitCode {
    let verdict = decide().unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        Verdict::Error
    });
    verdict.exit_status().into()
}

fn decide() -> Result<Verdict> {
    let [folder, percent] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else {
        bail!("usage: bench-gate DIR PERCENT")
    };
    let (folder, margin) = (Path::new(folder), percent.parse::<f64>().context("the margin")? / 100.0);
    let (base, new) = (read_rounds(&folder.join("base"))?, read_rounds(&folder.join("new"))?);
    ensure!(base.keys().any(|id| new.contains_key(id)), "no benchmark ran in both revisions");

    let gate = Gate { threshold: margin, times: base.keys().filter(|&id| new.contains_key(id)).count() };
    let (mut verdict, mut retest) = (Verdict::Pass, String::new());
    println!("{:>10} {:>10} {:>20} {:8} benchmark", "base", "new", "ratio", "");
    for id in base.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        let [before, after] = [&base, &new].map(|times| times.get(id).cloned().unwrap_or_default());
        let ratios: Vec<f64> = after.iter().filter_map(|(round, time)| Some(time / before.get(round)?)).collect();
        let (ratio, mark) = match Runs::of(ratios.iter().copied()).map(|runs| gate.paired_ratio(runs, LEAST_NOISE)) {
            None => ("-".into(), ""),
            Some(ratio @ Estimate { low, median, high }) => {
                let is_always_within = ratios.iter().all(|&ratio| ratio <= 1.0 + margin);
                let mark = if ratios.len() >= ROUNDS_TO_FAIL && gate.outcome(ratio) == Outcome::Slower {
                    verdict = Verdict::Slow;
                    "SLOWER"
                } else if is_always_within || ratios.len() >= ROUNDS_TO_PASS && median <= 1.0 + margin / 2.0 {
                    ""
                } else {
                    retest += &format!("{id}\n");
                    "unsure"
                };
                (format!("{median:.2} ({low:.2} to {high:.2})"), mark)
            }
        };
        let [before, after] = [before, after].map(|rounds| {
            let time = Estimate::of(&Vec::from_iter(rounds.into_values()));
            time.map_or("-".into(), |time| format!("{:.2?}", Duration::from_secs_f64(time.median)))
        });
        println!("{before:>10} {after:>10} {ratio:>20} {mark:8} {id}");
    }
    fs::write(folder.join("retest"), retest)?;
    Ok(verdict)
}

fn read_rounds(folder: &Path) -> Result<Times> {
    let mut times = Times::new();
    for round in fs::read_dir(folder).with_context(|| folder.display().to_string())? {
        let round = round?;
        collect(&round.path(), &round.file_name(), &mut times)?;
    }
    Ok(times)
}

/// Criterion leaves its latest results in folders called `new`.
fn collect(folder: &Path, round: &OsStr, times: &mut Times) -> Result<()> {
    if !folder.join("estimates.json").exists() {
        let mut folders = fs::read_dir(folder)?.flatten().map(|entry| entry.path()).filter(|path| path.is_dir());
        return folders.try_for_each(|folder| collect(&folder, round, times));
    }
    if folder.ends_with("new") {
        let read = |name| anyhow::Ok(serde_json::from_slice::<Value>(&fs::read(folder.join(name))?)?);
        let id = read("benchmark.json")?["full_id"].as_str().context("a benchmark has no id")?.to_owned();
        let nanoseconds =
            read("estimates.json")?["median"]["point_estimate"].as_f64().context("a median is missing")?;
        times.entry(id).or_default().insert(round.into(), nanoseconds / 1e9);
    }
    Ok(())
}
