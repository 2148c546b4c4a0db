use std::collections::BTreeSet;

use rankproof_gpu::Library;
use rankproof_report::{CaseName, Stage};

use crate::{Backend, Case, HardwareTest, Workload};

/// The cases of a run, in order. It is the same on every rank.
pub struct Plan<'a> {
    backends: Vec<Backend>,
    pub(crate) parts: Vec<Part<'a>>,
}

/// The planned cases of one source, of which there is at least one.
pub(crate) struct Part<'a> {
    pub source: Source<'a>,
    pub stage: Stage,
    pub cases: Vec<Case>,
}

pub(crate) enum Source<'a> {
    Workload(Box<dyn Workload + 'a>),
    Hardware(HardwareTest),
}

impl<'a> Plan<'a> {
    /// An empty plan, for cases on these backends.
    pub fn new(backends: &[Backend]) -> Self {
        Self { backends: backends.to_vec(), parts: Vec::new() }
    }

    /// The same, followed by the cases of `workload`.
    pub fn then(self, stage: Stage, workload: impl Workload + 'a) -> Self {
        self.then_all(stage, [Box::new(workload) as Box<dyn Workload + 'a>])
    }

    /// The same, followed by the cases of each of `workloads`.
    pub fn then_all(mut self, stage: Stage, workloads: impl IntoIterator<Item = Box<dyn Workload + 'a>>) -> Self {
        let parts = workloads.into_iter().map(|workload| Part {
            cases: workload.cases(&self.backends),
            source: Source::Workload(workload),
            stage,
        });
        self.parts.extend(parts.filter(|part| !part.cases.is_empty()));
        self
    }

    /// The same, followed by tests that each rank runs on its own GPUs. They need a GPU backend.
    pub fn then_hardware(mut self, tests: impl IntoIterator<Item = HardwareTest>) -> Self {
        let part = |test: HardwareTest| {
            Some(Part { cases: vec![test.case(&self.backends)?], source: Source::Hardware(test), stage: Stage::Alone })
        };
        self.parts.extend(tests.into_iter().filter_map(part));
        self
    }

    /// Keeps only the cases for which `keep` holds.
    pub fn retain(&mut self, mut keep: impl FnMut(&Case, Stage) -> bool) {
        self.parts.retain_mut(|Part { cases, stage, .. }| {
            cases.retain(|case| keep(case, *stage));
            !cases.is_empty()
        });
    }

    /// The name of each case.
    pub fn names(&self) -> impl Iterator<Item = CaseName> {
        self.parts.iter().flat_map(|part| part.cases.iter().map(|case| case.name(part.stage)))
    }

    /// NVIDIA's libraries that its cases load.
    pub fn libraries(&self) -> Vec<Library> {
        let cases = self.parts.iter().flat_map(|part| &part.cases);
        cases.flat_map(Case::libraries).collect::<BTreeSet<_>>().into_iter().collect()
    }
}

impl<W: Workload + ?Sized> Workload for &W {
    fn cases(&self, backends: &[Backend]) -> Vec<Case> {
        (**self).cases(backends)
    }

    fn load<'a>(&'a self, placement: &'a crate::Placement) -> anyhow::Result<Box<dyn crate::Problem + 'a>> {
        (**self).load(placement)
    }
}
