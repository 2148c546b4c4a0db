use anyhow::Result;
use rankproof_gpu::Device;
use rankproof_ranks::Group;

use crate::{Backend, Case, Operands, Trial};

/// A family of cases on one input.
pub trait Workload {
    /// The backends that it has.
    fn backends(&self) -> &'static [Backend] {
        &Backend::ALL
    }

    /// Hands its cases to `judge`, for each of the site's backends in turn. Collective.
    ///
    /// It returns what `--output` stores, if that passed.
    fn run(&self, site: &Site, judge: &mut dyn Judge) -> Result<Option<Output>>;
}

/// Several workloads, to be run in order.
pub type Workloads = Vec<Box<dyn Workload>>;

/// Where a workload runs.
#[derive(Clone)]
pub struct Site {
    /// The ranks that share its cases.
    pub group: Group,
    /// This rank's GPUs. There is at least one if a backend needs it.
    pub devices: Vec<Device>,
    /// The backends to run, in order.
    pub backends: Vec<Backend>,
    /// What generated data follows from.
    pub seed: u64,
    /// This rank's place among the ranks of its node.
    pub on_node: Turn,
    /// Its place among the ranks that use its first GPU.
    pub on_gpu: Turn,
}

/// A rank's place among those that share some hardware.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Turn {
    /// From 0.
    pub index: usize,
    /// How many share it.
    pub count: usize,
}

impl Turn {
    pub(crate) const ONLY: Self = Self { index: 0, count: 1 };
}

impl Site {
    /// This rank's first GPU.
    pub fn device(&self) -> &Device {
        self.devices.first().expect("a site with a GPU backend has a GPU")
    }

    /// This rank's place among those that share the processor and the memory of `backend`.
    pub fn sharers(&self, backend: Backend) -> Turn {
        if backend.uses_gpu() { self.on_gpu } else { self.on_node }
    }

    /// The same site with only those backends that `workload` has.
    pub(crate) fn narrowed_to(&self, workload: &dyn Workload) -> Self {
        let backends = self.backends.iter().copied().filter(|backend| workload.backends().contains(backend));
        Self { backends: backends.collect(), ..self.clone() }
    }
}

/// The fixed sizes at which `rankproof run` computes a workload. They never depend on the ranks or
/// the machine, so that reports compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    /// For each rank alone: all cases of a workload take one CPU core a third of a second.
    Small,
    /// They take a GPU about a second, references included, and two CPU cores three.
    Quick,
    /// Well past the caches, within 8 GB on one rank and 20 s on a GPU.
    Standard,
}

/// Sets up a trial on the given operands. Collective.
pub type SetUp<'s, 't> = &'s mut dyn FnMut(Operands) -> Result<Box<dyn Trial + 't>>;

/// Decides what happens to each case.
pub trait Judge {
    /// Runs `case`, calling `set_up` for each trial that it needs, one at a time. Collective.
    ///
    /// If the case was checked and is right on every rank, it returns this rank's values of the last
    /// step of the [`Evidence`](crate::Evidence).
    fn case(&mut self, case: Case, set_up: SetUp) -> Result<Option<Vec<f64>>>;
}

/// This rank's part of a result array. The parts of all ranks, in rank order, are the array in C order.
#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    /// The shape of the whole array.
    pub shape: Vec<usize>,
    /// This rank's values.
    pub values: Vec<f64>,
}
