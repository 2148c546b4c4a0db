//! Whether two runs computed the same things.

use std::collections::{BTreeMap, BTreeSet};

use rankproof_report::text::listed;
use rankproof_report::{CaseName, InputFile, Report, Stage};

use crate::release_0_1;

/// Why runs cannot be held against each other.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the runs cannot be compared: {0}")]
pub struct Unlike(pub(super) String);

/// `report`, with the names that `base` has for the same input files.
pub(super) fn aligned(base: &Report, mut report: Report) -> Result<Report, Unlike> {
    if !release_0_1::wrote(base) && !release_0_1::wrote(&report) {
        let [before, after] =
            [base, &report].map(|report| Vec::from_iter(report.input_files.iter().map(|file| &file.digest)));
        if before != after {
            let [before, after] = [base, &report].map(|report| match &report.input_files[..] {
                [] => "no file".into(),
                files => {
                    listed(&Vec::from_iter(files.iter().map(|file| format!("{} (digest {})", file.name, file.digest))))
                }
            });
            return Err(Unlike(format!("the base read {before}, and the new run {after}")));
        }
        let without_names = |input: &str, files: &[InputFile]| {
            files.iter().fold(input.to_owned(), |input, file| input.replacen(&file.name, "", 1))
        };
        let of_base: BTreeMap<_, _> =
            base.cases.iter().map(|case| (without_names(&case.input, &base.input_files), &case.input)).collect();
        for case in &mut report.cases {
            if let Some(input) = of_base.get(&without_names(&case.input, &report.input_files)) {
                case.input.clone_from(input);
            }
        }
    }
    check_cases(base, report.seed, report.checked_cases().map(|case| case.name()))?;
    Ok(report)
}

/// Fails if a run of these `cases` has another seed than `base`, or only other sizes for one of them.
pub(super) fn check_cases(base: &Report, seed: u64, cases: impl Iterator<Item = CaseName>) -> Result<(), Unlike> {
    if base.seed != seed {
        return Err(Unlike(format!("the seed is {} in the base and {seed} in the new run", base.seed)));
    }
    let (in_base, in_new) = (inputs(base.checked_cases().map(|case| case.name())), inputs(cases));
    for (key, before) in &in_base {
        if let Some(after) = in_new.get(key).filter(|after| before.is_disjoint(after)) {
            let [before, after] = [before, after].map(|inputs| listed(&Vec::from_iter(inputs)));
            return Err(Unlike(format!("{} ran on {before} in the base and on {after} in the new run", key.0)));
        }
    }
    Ok(())
}

fn inputs(cases: impl Iterator<Item = CaseName>) -> BTreeMap<(String, Stage), BTreeSet<String>> {
    let mut inputs = BTreeMap::<_, BTreeSet<_>>::new();
    for case in cases {
        inputs.entry((case.id, case.stage)).or_default().insert(case.input);
    }
    inputs
}
