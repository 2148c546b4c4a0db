//! The note of a case that tests single GPUs: what it covered, and what it could not judge.

use std::collections::{BTreeMap, BTreeSet};

use rankproof_report::Case;
use rankproof_report::hardware::{GpuTest, Observed};
use rankproof_report::text::{counted, listed};

use crate::health;
use crate::nominal::{self, Judgement};

/// The note does not grow with the fleet.
const MOST_REMARKS: usize = 8;

/// It describes the GPU that did least, and adds the remarks on any.
pub(super) fn of(case: &Case) -> Option<String> {
    let gpus = case.gpus.iter().map(|test| &test.uuid).collect::<BTreeSet<_>>().len();
    let least = case.gpus.iter().min_by(|left, right| extent(&left.observed).total_cmp(&extent(&right.observed)))?;
    let prefix = if gpus > 1 { format!("the least of {gpus} GPUs: ") } else { String::new() };
    let done = work_done(least, case).map(|done| prefix + &done);

    let mut remarked = BTreeMap::<String, BTreeSet<&str>>::new();
    for test in &case.gpus {
        for remark in remarks(&test.observed) {
            remarked.entry(remark).or_default().insert(&test.uuid);
        }
    }
    let with_count = |(remark, on): (String, BTreeSet<_>)| match on.len() {
        count if count < gpus => format!("{remark} ({})", counted(count, "GPU")),
        _ => remark,
    };
    let parts: Vec<_> = done.into_iter().chain(remarked.into_iter().map(with_count).take(MOST_REMARKS)).collect();
    (!parts.is_empty()).then(|| parts.join("; "))
}

/// How much a test did, to be compared with the same test on other GPUs.
fn extent(observed: &Observed) -> f64 {
    match observed {
        Observed::Memory(memory) => memory.tested_bytes as f64 / memory.total_bytes as f64,
        Observed::Units(units) => units.tested_multiprocessors as f64 / units.total_multiprocessors as f64,
        Observed::Products(products) => products.precisions.len() as f64,
        Observed::Stress(stress) => stress.rounds as f64,
        Observed::Speed(speed) => speed.rates.iter().filter_map(|rate| rate.share_of_nominal()).sum(),
        Observed::Health(_) => 0.0,
    }
}

fn work_done(test: &GpuTest, case: &Case) -> Option<String> {
    Some(match &test.observed {
        Observed::Memory(_) => {
            let sharers = case.gpus.iter().filter(|other| other.uuid == test.uuid).count();
            let each = if sharers > 1 { format!(" by each of {sharers} ranks") } else { String::new() };
            format!("{:.1}% of memory swept{each}", 100.0 * extent(&test.observed))
        }
        Observed::Units(units) => {
            let (tested, total) = (units.tested_multiprocessors, units.total_multiprocessors);
            format!("{} on {tested} of {total} multiprocessors", counted(units.units.len(), "unit"))
        }
        Observed::Products(products) => format!("products in {}", names(&products.precisions)),
        Observed::Stress(stress) => {
            let power = stress
                .mean_watts
                .zip(stress.limit_watts)
                .map(|(mean, limit)| format!(", at {mean:.0} of {limit:.0} W"));
            format!(
                "{} in {:.1} s{}",
                counted(stress.rounds as usize, "product"),
                stress.seconds,
                power.unwrap_or_default()
            )
        }
        Observed::Speed(speed) => {
            let shares = speed
                .rates
                .iter()
                .filter_map(|rate| Some(format!("{} {:.0}%", rate.path, 100.0 * rate.share_of_nominal()?)));
            let shares = Some(shares.collect::<Vec<_>>()).filter(|shares| !shares.is_empty())?;
            format!("of the nominal rates, {}", listed(&shares))
        }
        Observed::Health(_) => return None,
    })
}

fn remarks(observed: &Observed) -> Vec<String> {
    match observed {
        Observed::Health(health) => {
            let health::Assessment { notes, not_checked, .. } = health::assess(health);
            let not_checked = (!not_checked.is_empty()).then(|| format!("not checked: {}", names(&not_checked)));
            notes.into_iter().chain(not_checked).collect()
        }
        Observed::Speed(speed) => {
            let mut by_reason = BTreeMap::<_, Vec<_>>::new();
            for rate in &speed.rates {
                if let Judgement::NotJudged(reason) = nominal::judge(speed, rate) {
                    by_reason.entry(reason).or_default().push(rate.path);
                }
            }
            let remark = |(reason, paths): (_, Vec<_>)| match paths.len() == speed.rates.len() {
                true => format!("not judged, since {reason}"),
                false => format!("{} not judged, since {reason}", names(&paths)),
            };
            by_reason.into_iter().map(remark).collect()
        }
        _ => Vec::new(),
    }
}

fn names(things: &[impl ToString]) -> String {
    listed(&things.iter().map(ToString::to_string).collect::<Vec<_>>())
}
