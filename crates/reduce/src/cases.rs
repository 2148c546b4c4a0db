//! What `rankproof reduce` and `rankproof run` compute, check and time.

mod fields;
mod problem;
mod trial;

use std::fmt;

use anyhow::Result;
use rankproof_harness::{Backend, Case, Judge, Output, SameBits, Site, Size, Workload, Workloads};

use crate::{Cpu, Cuda, Kernels, Kind, Reduction};
pub use fields::Fields;
use problem::Problem;
use trial::{PassTrial, Resident};

/// The original's number of samples.
const REPEATS: usize = 100;

/// Reductions of one set of fields.
pub struct Reduce {
    /// The fields.
    pub fields: Fields,
    /// The cases. Those that need more fields than there are do not run.
    pub passes: Vec<Pass>,
}

/// What one case computes. It displays as the case's id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    /// One reduction.
    One(Reduction),
    /// All ten at once.
    All,
}

impl Pass {
    fn reductions(&self) -> &[Reduction] {
        match self {
            Self::One(reduction) => std::slice::from_ref(reduction),
            Self::All => &Reduction::ALL,
        }
    }

    fn components(self) -> usize {
        if let Self::One(reduction) = self { reduction.components() } else { 3 }
    }
}

impl fmt::Display for Pass {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::One(reduction) => write!(formatter, "reduce/{reduction}"),
            Self::All => write!(formatter, "reduce/all"),
        }
    }
}

impl Reduce {
    /// Every case that `fields` allow.
    pub fn everything(fields: Fields) -> Self {
        Self { fields, passes: Reduction::ALL.map(Pass::One).into_iter().chain([Pass::All]).collect() }
    }

    fn possible_passes(&self) -> Vec<Pass> {
        self.passes.iter().copied().filter(|pass| pass.components() <= self.fields.count()).collect()
    }

    fn run_on<K: Kernels>(
        &self,
        kernels: &K,
        backend: Backend,
        problem: &Problem,
        judge: &mut dyn Judge,
    ) -> Result<()> {
        let resident = Resident::new(kernels, problem);
        for pass in self.possible_passes() {
            let case = Case::new(pass.to_string(), backend, self.fields.name());
            let case = Case { same_bits: SameBits::Everywhere, repeats: REPEATS, ..case };
            judge.case(case, &mut |_| Ok(Box::new(PassTrial::new(&resident, pass)?)))?;
        }
        Ok(())
    }
}

impl Workload for Reduce {
    fn backends(&self) -> &'static [Backend] {
        &[Backend::Cuda, Backend::Cpu]
    }

    fn run(&self, site: &Site, judge: &mut dyn Judge) -> Result<Option<Output>> {
        let problem = Problem::new(site, &self.fields, &self.possible_passes());
        for &backend in &site.backends {
            if backend.uses_gpu() {
                self.run_on(&Cuda::new(site.device())?, backend, &problem, judge)?;
            } else {
                self.run_on(&Cpu, backend, &problem, judge)?;
            }
        }
        Ok(None)
    }
}

/// The workloads of `rankproof run` at one size: every case on like values, and a sum of values so
/// unlike that it needs the deep digits of the accumulator.
pub fn suite(size: Size) -> Workloads {
    let shape = match size {
        Size::Small => [31, 37, 41],
        Size::Quick => [96, 100, 104],
        Size::Standard => [384; 3],
    };
    let fields = |decades| Fields::spread(shape, decades).expect("these grids are valid");
    let spread = Reduce { fields: fields(60), passes: vec![Pass::One(Reduction::Scalar(Kind::Sum))] };
    vec![Box::new(Reduce::everything(fields(0))), Box::new(spread)]
}
