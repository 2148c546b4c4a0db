//! `bench-gate DIR PERCENT`: the decision of `ci/bench-compare`.
//!
//! `DIR/base` and `DIR/new` hold criterion's results of several rounds. Noise only ever adds time, so
//! each revision is judged by the lowest median and interval ends of its rounds. A benchmark is slower
//! if the whole interval of its ratio lies past the margin, and the status is then 4. The ids of all
//! whose interval reaches past it go to `DIR/retest`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rankproof_report::{Estimate, Verdict};
use serde_json::Value;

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
    let (folder, limit) = (Path::new(folder), 1.0 + percent.parse::<f64>().context("the margin")? / 100.0);
    let (mut base, mut new) = (BTreeMap::new(), BTreeMap::new());
    collect_best(&folder.join("base"), &mut base)?;
    collect_best(&folder.join("new"), &mut new)?;
    ensure!(base.keys().any(|id| new.contains_key(id)), "no benchmark ran in both revisions");

    let (mut verdict, mut retest) = (Verdict::Pass, String::new());
    println!("{:>10} {:>10} {:>20} {:8} benchmark", "base", "new", "ratio", "");
    for id in base.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        let time = |times: &BTreeMap<_, Estimate>| {
            times.get(id).map_or("-".into(), |time| format!("{:.2?}", Duration::from_secs_f64(time.median)))
        };
        let ratio = new.get(id).zip(base.get(id)).map(|(new, &base)| new.over(base));
        let is_slower = ratio.is_some_and(|ratio| ratio.low > limit);
        if is_slower {
            verdict = Verdict::Slow;
        }
        if ratio.is_some_and(|ratio| ratio.high > limit) {
            retest += &format!("{id}\n");
        }
        let ratio =
            ratio.map_or("-".into(), |Estimate { low, median, high }| format!("{median:.2} ({low:.2} to {high:.2})"));
        println!("{:>10} {:>10} {ratio:>20} {:8} {id}", time(&base), time(&new), if is_slower { "SLOWER" } else { "" });
    }
    fs::write(folder.join("retest"), retest)?;
    Ok(verdict)
}

/// Criterion leaves its latest results in folders called `new`.
fn collect_best(folder: &Path, best: &mut BTreeMap<String, Estimate>) -> Result<()> {
    if !folder.join("estimates.json").exists() {
        let entries = fs::read_dir(folder).with_context(|| folder.display().to_string())?;
        return entries
            .flatten()
            .filter(|entry| entry.path().is_dir())
            .try_for_each(|entry| collect_best(&entry.path(), best));
    }
    if folder.ends_with("new") {
        let read = |name| anyhow::Ok(serde_json::from_slice::<Value>(&fs::read(folder.join(name))?)?);
        let (benchmark, median) = (read("benchmark.json")?, read("estimates.json")?["median"].take());
        let seconds =
            |nanoseconds: &Value| nanoseconds.as_f64().map(|time| time / 1e9).context("an estimate is no number");
        let interval = &median["confidence_interval"];
        let time = Estimate::from([
            seconds(&interval["lower_bound"])?,
            seconds(&median["point_estimate"])?,
            seconds(&interval["upper_bound"])?,
        ]);
        let known = best.entry(benchmark["full_id"].as_str().context("a benchmark has no id")?.into()).or_insert(time);
        *known = Estimate::from([known.low.min(time.low), known.median.min(time.median), known.high.min(time.high)]);
    }
    Ok(())
}
