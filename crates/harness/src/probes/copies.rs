use anyhow::Result;
use rankproof_numerics::{Comparison, Host, Memory, Seeded, threads};

use crate::{Evidence, Fault, Trial, Work};

/// Enough copies of a buffer that is past the caches to outlast their launches.
const COPIES_WITHIN: u64 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Route {
    Within,
    Upload,
    Download,
}

/// A checked copy, within a memory or between it and the host.
pub(super) struct Copy<M: Memory> {
    memory: M,
    route: Route,
    data: Seeded,
    on_host: M::Staging,
    source: M::Buffer<f64>,
    target: M::Buffer<f64>,
}

impl<M: Memory> Copy<M> {
    pub fn new(memory: &M, route: Route, elements: usize, seed: u64) -> Result<Self> {
        let data = Seeded::new(seed, "payload");
        let payload = threads::tabulate(0..elements, |index| data.real(index));
        let mut on_host = memory.staging(if route == Route::Within { 0 } else { elements })?;
        if route == Route::Upload {
            on_host.copy_from_slice(&payload);
        }
        Ok(Self {
            memory: memory.clone(),
            route,
            data,
            on_host,
            source: memory.upload(&payload)?,
            target: memory.zeros(elements)?,
        })
    }
}

impl<M: Memory> Trial for Copy<M> {
    fn reset(&mut self) -> Result<()> {
        self.memory.fill(&mut self.target, f64::NAN)?;
        // A buffer that the CPU has just written is in its caches, which makes a download up to four times slower.
        if self.route == Route::Download {
            self.memory.read(&self.target, &mut self.on_host)?;
        }
        Ok(self.memory.synchronize()?)
    }

    fn execute(&mut self, fault: &mut Fault) -> Result<()> {
        match self.route {
            Route::Within => (0..COPIES_WITHIN).try_for_each(|_| self.memory.copy(&self.source, &mut self.target))?,
            Route::Upload => self.memory.write(&self.on_host, &mut self.target)?,
            Route::Download => {
                self.memory.read(&self.source, &mut self.on_host)?;
                return Ok(fault.offer(&Host, &mut self.on_host)?);
            }
        }
        fault.offer(&self.memory, &mut self.target)?;
        Ok(self.memory.synchronize()?)
    }

    fn observe(&mut self, evidence: &mut Evidence) -> Result<()> {
        let data = self.data;
        let check = |copy: &[f64]| Comparison::same_bits(copy, |index| data.real(index));
        match self.route {
            Route::Download => evidence.own("copy", &Host, &self.on_host, 0, check),
            _ => evidence.own("copy", &self.memory, &self.target, 0, check),
        }
    }

    fn work(&self) -> Work {
        let elements = rankproof_numerics::Array::len(&*self.source);
        Work::per_element(elements, if self.route == Route::Within { 16 * COPIES_WITHIN } else { 8 }, 0)
    }
}
