use std::time::{Duration, Instant};

use anyhow::Result;
use rankproof_harness::{Evidence, Fault, Remarks, Trial, Work};
use rankproof_numerics::Memory;

use super::product::Product;
use super::vector::{ALPHA, Operation, Operations, Reduced, Reduction};
use crate::{Kernels, Update};

const PHASES: [&str; 6] = ["spmv", "dot", "add-scale", "norm", "scale-add", "sum"];

/// A solver's step: y ← A·x; y·w; v ← v + α·w; ‖v‖; u ← α·u + y; Σu.
pub(super) struct Combined<'a, K: Kernels> {
    product: Product<'a, K>,
    /// Its v and w are the step's.
    first: Operations<K>,
    /// Its v is the step's u, so that both updates can be checked afterwards.
    second: Operations<K>,
    reduced: [Reduced; 3],
    durations: [Duration; PHASES.len()],
}

impl<'a, K: Kernels> Combined<'a, K> {
    pub fn new(product: Product<'a, K>, first: Operations<K>, second: Operations<K>) -> Self {
        Self { product, first, second, reduced: Default::default(), durations: Default::default() }
    }
}

impl<K: Kernels> Trial for Combined<'_, K> {
    fn reset(&mut self) -> Result<()> {
        self.first.reset()?;
        self.second.reset()?;
        self.product.reset()
    }

    fn execute(&mut self, fault: &mut Fault) -> Result<()> {
        let Self { product, first, second, reduced: [dot, norm, sum], durations } = self;
        let (mut start, mut durations) = (Instant::now(), durations.iter_mut());
        let mut end_phase = || {
            let now = Instant::now();
            *durations.next().expect("each phase has a duration") = now - std::mem::replace(&mut start, now);
        };
        product.execute(fault)?;
        end_phase();
        *dot = first.reduce(Reduction::Dot, &product.y, fault)?;
        end_phase();
        first.vectors.add_scale(ALPHA, &mut first.v, &first.w)?;
        first.memory.synchronize()?;
        end_phase();
        *norm = first.reduce(Reduction::Norm, &first.v, fault)?;
        end_phase();
        second.vectors.scale_add(ALPHA, &mut second.v, &product.y)?;
        second.memory.synchronize()?;
        end_phase();
        *sum = second.reduce(Reduction::Sum, &second.v, fault)?;
        end_phase();
        Ok(())
    }

    /// Each operation is checked on the backend's own, already checked, input.
    fn observe(&mut self, evidence: &mut Evidence) -> Result<()> {
        let Self { product, first, second, reduced: [dot, norm, sum], .. } = self;
        let (memory, first_index) = (&first.memory, first.first_index);
        product.observe(evidence)?;
        let y = evidence.last_values();
        first.observe_reduction(evidence, Reduction::Dot, &y, dot)?;
        evidence.own("v", memory, &first.v, first_index, |v| {
            first.compare_update(Update::AddScale, &first.host_v, &first.host_w, v)
        })?;
        let v = evidence.last_values();
        first.observe_reduction(evidence, Reduction::Norm, &v, norm)?;
        evidence.own("u", memory, &second.v, first_index, |u| {
            second.compare_update(Update::ScaleAdd, &second.host_v, &y, u)
        })?;
        let u = evidence.last_values();
        second.observe_reduction(evidence, Reduction::Sum, &u, sum)
    }

    fn work(&self) -> Work {
        Operation::ALL
            .iter()
            .fold(self.product.work(), |total, operation| total + operation.work(self.first.host_v.len()))
    }

    fn remarks(&self) -> Remarks {
        Remarks { phases: PHASES.into_iter().zip(self.durations).collect(), ..Remarks::default() }
    }
}
