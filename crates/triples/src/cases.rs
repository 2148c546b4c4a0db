//! What `rankproof triples` and `rankproof run` compute, check and time.

mod check;
mod clock;
mod energy;
mod factors;
mod files;
mod planes;
mod products;
mod projection;

use anyhow::Result;
use rankproof_harness::{
    Backend, BadInput, Case, Judge, Limit, Operands, Output, SameBits, Site, Size, Workload, Workloads,
};

use crate::tiles::Plan;
use crate::{Cpu, Cuda, Error, Generated, Inputs, Kernels, Options, Shape, Terms, Vendor, validate};
use clock::Clock;
use energy::EnergyTrial;
pub use files::Files;
use files::Symmetrized;
use products::ProductsTrial;

/// The products alone and the whole evaluation, on generated inputs.
#[derive(Clone, Copy, Debug)]
pub struct Benchmark {
    /// No and Nv.
    pub shape: Shape,
    /// How many triples to evaluate, over all ranks, if there are so many.
    pub triples: usize,
    /// Whether every tile starts with a barrier and uploads its slices again.
    pub barrier: bool,
    /// Whether to time the products alone too.
    pub products: bool,
    /// A limit on the memory that a rank plans with. Without it, that is its part of what is free.
    pub memory_bytes: Option<u64>,
}

/// E(T) of a user's inputs.
pub struct Calculation<I> {
    /// What the report calls them.
    pub name: String,
    /// The inputs.
    pub inputs: I,
}

impl Benchmark {
    /// Every case, on enough whole tiles to fill a device.
    pub fn new(shape: Shape) -> Self {
        // `vendor` takes a millisecond for each triple of a small shape, over all cases and their checks.
        const MOST_TRIPLES: usize = 9000;
        const MOST_TILES: usize = 8;
        let tile = shape.tile_edge().pow(3);
        Self {
            shape,
            triples: tile * (MOST_TRIPLES / tile).min(MOST_TILES),
            barrier: false,
            products: true,
            memory_bytes: None,
        }
    }
}

/// What the trials of one workload have in common.
struct Problem<'a> {
    site: &'a Site,
    name: String,
    plan: Plan,
    barrier: bool,
    memory_bytes: Option<u64>,
    repeats: usize,
    reals: &'a dyn Inputs,
    /// With these, the products are cases of their own.
    integers: Option<&'a dyn Inputs>,
}

impl Problem<'_> {
    fn run(&self, judge: &mut dyn Judge) -> Result<Option<Output>> {
        for &backend in &self.site.backends {
            match backend {
                Backend::Cpu => self.run_on(&Cpu, backend, judge),
                Backend::Cuda => self.run_on(&Cuda::new(self.site.device())?, backend, judge),
                Backend::Vendor => self.run_on(&Vendor::new(self.site.device())?, backend, judge),
            }?;
        }
        Ok(None)
    }

    fn run_on<K: Kernels>(&self, kernels: &K, backend: Backend, judge: &mut dyn Judge) -> Result<()> {
        let case = |name: &str| Case {
            limit: Limit::Dgemm,
            repeats: self.repeats,
            ..Case::new(format!("triples/{name}"), backend, &self.name)
        };
        let clock = || Clock::new(&self.site.group, kernels.memory(), self.plan, self.barrier);
        let spare_bytes = || self.memory_bytes.map_or_else(|| self.spare_bytes(kernels, backend), Ok);
        if let Some(integers) = self.integers {
            for (name, terms) in [("holes", Terms::Holes), ("particles", Terms::Particles), ("dgemm", Terms::Both)] {
                judge.case(Case { is_product: true, ..case(name) }, &mut |operands| {
                    let inputs = if operands == Operands::Integers { integers } else { self.reals };
                    let check = check::WCheck::new(inputs, self.plan, terms, operands, self.site.seed);
                    Ok(Box::new(ProductsTrial::new(kernels, check, clock(), spare_bytes()?)?))
                })?;
            }
        }
        let same_bits = if backend == Backend::Vendor { SameBits::Repeats } else { SameBits::RankCounts };
        judge.case(Case { same_bits, ..case("energy") }, &mut |operands| {
            let check = check::WCheck::new(self.reals, self.plan, Terms::Both, operands, self.site.seed);
            Ok(Box::new(EnergyTrial::new(kernels, check, clock(), spare_bytes()?)?))
        })?;
        Ok(())
    }

    /// This rank's part of the free memory that it shares with others. Collective, before any allocates.
    fn spare_bytes<K: Kernels>(&self, kernels: &K, backend: Backend) -> Result<u64> {
        self.site.group.barrier();
        let free = kernels.free_bytes()?;
        self.site.group.barrier();
        Ok(free / self.site.sharers(backend).count as u64)
    }
}

impl Workload for Benchmark {
    fn run(&self, site: &Site, judge: &mut dyn Judge) -> Result<Option<Output>> {
        let Self { shape, triples, barrier, products, memory_bytes } = *self;
        let plan = Plan::new(&site.group, shape, &Options { first_triples: Some(triples), ..Options::default() });
        let (reals, integers) = (Generated::reals(shape, site.seed), Generated::integers(shape, site.seed));
        let name = format!("{shape}, {} triples{}", plan.triples, if barrier { ", with barriers" } else { "" });
        let integers = (products && plan.triples > 0).then_some(&integers as _);
        Problem { site, name, plan, barrier, memory_bytes, repeats: 11, reals: &reals, integers }.run(judge)
    }
}

impl<I: Inputs> Workload for Calculation<I> {
    fn run(&self, site: &Site, judge: &mut dyn Judge) -> Result<Option<Output>> {
        let shape = validate(&site.group, &self.inputs).map_err(as_bad_input)?;
        let (name, plan) = (format!("{}: {shape}", self.name), Plan::new(&site.group, shape, &Options::default()));
        let reals = &Symmetrized(&self.inputs);
        Problem { site, name, plan, barrier: false, memory_bytes: None, repeats: 1, reals, integers: None }.run(judge)
    }
}

/// Marks a refusal as the user's to mend.
pub fn as_bad_input(error: Error) -> anyhow::Error {
    match error {
        Error::Invalid(cause) => BadInput(cause).into(),
        other => other.into(),
    }
}

/// The workloads of `rankproof run` at one size.
pub fn suite(size: Size) -> Workloads {
    // Ranks get whole tiles: three for the ranks of a selftest, and eight for those of a node.
    let (no, nv, triples) = match size {
        Size::Small => (9, 21, 81),
        Size::Quick => (24, 32, 512),
        Size::Standard => (64, 640, 2000),
    };
    vec![Box::new(Benchmark { triples, ..Benchmark::new(Shape { no, nv }) })]
}
