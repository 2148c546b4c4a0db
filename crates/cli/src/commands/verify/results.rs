//! The different outputs that the runs have given. Of those that are alike, only the first stays on the disk.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rankproof_diff::{Comparison, Tolerance};
use rankproof_harness::BadInput;
use rankproof_report::text::one_line;
use rayon::prelude::*;
use tempfile::TempDir;

use super::program::{self, Place, Program};

pub struct Results<'a> {
    program: Program<'a>,
    scratch: TempDir,
    tolerance: Tolerance,
    outputs: Vec<Output>,
    runs: usize,
}

struct Output {
    folder: PathBuf,
    digest: u64,
}

impl<'a> Results<'a> {
    pub fn new(program: Program<'a>, scratch: Option<&Path>, tolerance: Tolerance) -> Result<Self> {
        let parent = std::path::absolute(scratch.map_or_else(tempfile::env::temp_dir, Path::to_owned))?;
        let scratch = fs::create_dir_all(&parent)
            .and_then(|()| tempfile::Builder::new().prefix("rankproof-verify-").tempdir_in(&parent))
            .with_context(|| format!("cannot make a folder in {}", parent.display()))?;
        Ok(Self { program, scratch, tolerance, outputs: Vec::new(), runs: 0 })
    }

    /// Runs the program in all `places` side by side, and returns the number of each one's output.
    pub fn run(&mut self, places: &[Place]) -> Result<Vec<usize>> {
        let mut with_folder = |place: &Place| {
            self.runs += 1;
            let name =
                format!("run {} on {place}", self.runs).replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
            self.scratch.path().join(name)
        };
        let runs = Vec::from_iter(places.iter().map(|place| (place, with_folder(place))));
        self.program.run(&runs)?;
        let digests = runs.par_iter().map(|(_, folder)| rankproof_diff::digest(folder)).collect::<Vec<_>>();
        let number = |((place, folder), digest): ((&Place, PathBuf), Result<_>)| {
            let Some(digest) = digest.with_context(|| format!("the output on {place} cannot be read"))? else {
                bail!(program::failure(place, &program::log_of(&folder), "wrote nothing into {out} or RANKPROOF_OUT"));
            };
            self.number_of(Output { folder, digest })
        };
        runs.into_iter().zip(digests).map(number).collect()
    }

    fn number_of(&mut self, output: Output) -> Result<usize> {
        for (number, known) in self.outputs.iter().enumerate() {
            let is_close =
                || anyhow::Ok(rankproof_diff::compare(&output.folder, &known.folder, self.tolerance)?.is_same());
            if known.digest == output.digest || !self.tolerance.is_exact() && is_close()? {
                // What cannot be removed now only takes room.
                let _ =
                    fs::remove_dir_all(&output.folder).and_then(|()| fs::remove_file(program::log_of(&output.folder)));
                return Ok(number);
            }
        }
        self.outputs.push(output);
        Ok(self.outputs.len() - 1)
    }

    /// There is none with a tolerance.
    pub fn digest(&self, output: usize) -> Option<String> {
        self.tolerance.is_exact().then(|| format!("{:016x}", self.outputs[output].digest))
    }

    /// Prints under `title` how `actual` differs from `expected`, keeps both, and returns the first difference.
    pub fn show_difference(&mut self, title: &str, actual: usize, expected: usize) -> Result<String> {
        let comparison = self.compare(actual, expected)?;
        self.scratch.disable_cleanup(true);
        let kept = shell_words::join([actual, expected].map(|output| self.outputs[output].folder.to_string_lossy()));
        let indented: String = comparison.to_string().lines().map(|line| format!("  {line}\n")).collect();
        let _ = writeln!(io::stdout(), "{title}:\n{indented}  kept: {}\n", one_line(&kept));
        let first = comparison.first_mismatch().map(|first| format!("{}: {}", first.item, first.description));
        Ok(format!("{}; kept: {kept}", first.unwrap_or_default()))
    }

    fn compare(&self, actual: usize, expected: usize) -> Result<Comparison> {
        rankproof_diff::compare(&self.outputs[actual].folder, &self.outputs[expected].folder, self.tolerance)
    }

    /// The error for a program whose `runs` differ in one place. The tolerance that it names covers all of `others` too.
    pub fn not_deterministic(&mut self, place: &Place, runs: &[usize], others: &[usize]) -> Result<BadInput> {
        let different = runs.iter().find(|&&output| output != runs[0]).expect("the runs differ");
        self.show_difference(&format!("two runs on {place}"), *different, runs[0])?;
        let (mut ulps, mut atol) = (Some(0), Some(0.0));
        for &other in others.iter().filter(|&&other| other != runs[0]) {
            let needed = self.compare(other, runs[0])?.needed_tolerance();
            ulps = ulps.zip(needed.0).map(|(known, more)| more.max(known));
            atol = atol.zip(needed.1).map(|(known, more)| more.max(known));
        }
        let flags =
            ulps.map(|ulps| format!("--ulps {ulps}")).into_iter().chain(atol.map(|atol| format!("--atol {atol:e}")));
        let remedy = match Vec::from_iter(flags).join(" or ") {
            flags if flags.is_empty() => "no tolerance covers what differs".into(),
            flags => format!("these runs would need {flags}"),
        };
        Ok(BadInput(format!(
            "the program is not deterministic: two runs on {place} differ, so no GPU is accused; {remedy}"
        )))
    }
}
