//! What `rankproof transform` and `rankproof run` compute, check and time.

mod check;
mod inputs;
mod trial;

use anyhow::Result;
use rankproof_harness::{Backend, Case, Judge, Limit, Output, SameBits, Site, Size, Workload, Workloads};

use crate::{Op, Workers};
pub use inputs::{Batch, Inputs};
use trial::Pass;

/// Operations on one batch.
pub struct Transform {
    /// The batch and its operands.
    pub inputs: Inputs,
    /// What the report calls them.
    pub name: String,
    /// Whether `cuda` and `cpu` draw from one queue, `cuda` with the help of CPU threads.
    pub hybrid: bool,
    /// Whether the batch lies in pinned memory. Then only `cuda` runs.
    pub pinned: bool,
}

impl Transform {
    /// In ordinary memory, with a fixed share for each worker.
    pub fn new(inputs: Inputs) -> Self {
        Self { name: inputs.name(), inputs, hybrid: false, pinned: false }
    }

    /// Every operation on `shape[0]` generated items. It panics on a shape that is not valid.
    pub fn generated(shape: [usize; 3]) -> Self {
        Self::new(Inputs::new(&Op::ALL, Batch::Generated(shape), None, None, None).expect("the shape is valid"))
    }

    /// The same in pinned memory.
    pub fn in_pinned_memory(self) -> Self {
        Self { name: self.name + " pinned", pinned: true, ..self }
    }
}

impl Workload for Transform {
    fn backends(&self) -> &'static [Backend] {
        if self.pinned { &[Backend::Cuda] } else { &Backend::ALL }
    }

    fn run(&self, site: &Site, judge: &mut dyn Judge) -> Result<Option<Output>> {
        self.inputs.check_range(&site.group)?;
        let mut first_output = None;
        for &backend in &site.backends {
            let workers = match (backend, self.hybrid) {
                (Backend::Cpu, false) => Workers::Cpu,
                (Backend::Cpu, true) => Workers::Hybrid(&[]),
                (Backend::Cuda, false) => Workers::Gpus(&site.devices),
                (Backend::Cuda, true) => Workers::Hybrid(&site.devices),
                (Backend::Vendor, _) => Workers::Vendor(&site.devices),
            };
            let same_bits = if matches!(workers, Workers::Hybrid(_)) { SameBits::Never } else { SameBits::Repeats };
            for plan in &self.inputs.plans {
                let case = Case::new(format!("transform/{}", plan.op), backend, &self.name);
                let case = Case { same_bits, limit: Limit::Dgemm, is_product: true, ..case };
                let values = judge.case(case, &mut |operands| {
                    Ok(Box::new(site.group.agree(Pass::new(self, site, workers, *plan, operands))?))
                })?;
                first_output.get_or_insert(values.map(|values| match plan.op {
                    Op::Gram => Output {
                        shape: vec![plan.x; 2],
                        values: if site.group.is_root() { values } else { Vec::new() },
                    },
                    _ => Output { shape: vec![self.inputs.count, plan.p, plan.y], values },
                }));
            }
        }
        Ok(first_output.flatten())
    }
}

/// The workloads of `rankproof run` at one size: a batch in ordinary memory, and one that loads the link fully.
pub fn suite(size: Size) -> Workloads {
    let (ordinary, pinned) = match size {
        Size::Small => ([7, 67, 90], None),
        Size::Quick => ([64, 111, 182], None),
        Size::Standard => ([248, 222, 546], Some([64, 766, 1882])),
    };
    let pinned = pinned.map(|shape| Transform::generated(shape).in_pinned_memory());
    [Transform::generated(ordinary)].into_iter().chain(pinned).map(|transform| Box::new(transform) as _).collect()
}
