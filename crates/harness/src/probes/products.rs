use anyhow::Result;
use rankproof_numerics::bounds::exact_integer_bits;
use rankproof_numerics::projection::{Residue, odd_weight, project_integers};
use rankproof_numerics::{Comparison, Memory, Seeded, threads};
use rankproof_ranks::deadline;
use rayon::prelude::*;

use crate::dgemm::Dgemm;
use crate::{Evidence, Fault, Remarks, Trial, Work};

type Buffer<D> = <<D as Dgemm>::Memory as Memory>::Buffer<f64>;

/// One exact product of integers, computed again into each of several buffers.
pub(super) struct Products<D: Dgemm> {
    dgemm: D,
    order: usize,
    seed: u64,
    host: [Vec<f64>; 2],
    a: Buffer<D>,
    b: Buffer<D>,
    results: Vec<Buffer<D>>,
}

impl<D: Dgemm> Products<D> {
    pub fn new(dgemm: D, order: usize, copies: usize, seed: u64) -> Result<Self> {
        let host = ["probe a", "probe b"].map(|name| {
            let data = Seeded::new(seed, name);
            threads::tabulate(0..order * order, |index| data.integer(index, exact_integer_bits(order)))
        });
        let memory = dgemm.memory();
        let results = (0..copies).map(|_| memory.zeros(order * order)).collect::<Result<_, _>>()?;
        Ok(Self { a: memory.upload(&host[0])?, b: memory.upload(&host[1])?, results, host, dgemm, order, seed })
    }

    /// Holds r·C against (r·A)·B, for random r. A column that fails is then computed in full.
    fn check(&self, c: &[f64]) -> Comparison {
        let ([a, b], n, draws) = (&self.host, self.order, Seeded::new(self.seed, "projection"));
        let project = |weights: &[Residue], matrix: &[f64]| -> Vec<_> {
            matrix.par_chunks(n).map(|column| project_integers(weights, column)).collect()
        };
        let weights: Vec<_> = (0..n).map(|row| odd_weight(draws, row)).collect();
        let through_a: Vec<_> = project(&weights, a).into_iter().map(|sum| sum.expect("A holds integers")).collect();
        let (actual, expected) = (project(&weights, c), project(&through_a, b));
        Comparison::within(c, |index| {
            let (row, column) = (index % n, index / n);
            let in_full = || (0..n).map(|k| a[k * n + row] * b[column * n + k]).sum();
            (if actual[column] == expected[column] { c[index] } else { in_full() }, 0.0)
        })
    }
}

impl<D: Dgemm> Trial for Products<D> {
    fn reset(&mut self) -> Result<()> {
        let memory = self.dgemm.memory();
        self.results.iter_mut().try_for_each(|result| memory.fill(result, f64::NAN))?;
        Ok(memory.synchronize()?)
    }

    fn execute(&mut self, fault: &mut Fault) -> Result<()> {
        /// Waiting now and then shows progress on a slow card, and costs a fast one nothing.
        const PRODUCTS_PER_WAIT: usize = 16;
        let memory = self.dgemm.memory();
        for results in self.results.chunks_mut(PRODUCTS_PER_WAIT) {
            results.iter_mut().try_for_each(|result| self.dgemm.multiply(self.order, &self.a, &self.b, result))?;
            memory.synchronize()?;
            deadline::progress();
        }
        let middle = self.results.len() / 2;
        Ok(fault.offer(memory, &mut self.results[middle])?)
    }

    /// The first result is held against the reference. Of the others, one that differs from it is shown.
    fn observe(&mut self, evidence: &mut Evidence) -> Result<()> {
        let memory = self.dgemm.memory();
        let digests = self.results.iter().map(|result| memory.digest(result, 0)).collect::<Result<Vec<_>, _>>()?;
        evidence.own("C", memory, &self.results[0], 0, |c| self.check(c))?;
        let (first, odd) =
            (evidence.last_values(), digests.iter().position(|&digest| digest != digests[0]).unwrap_or(0));
        evidence.own("copies of C", memory, &self.results[odd], 0, |copy| {
            Comparison::same_bits(copy, |index| first[index])
        })?;
        if odd != 0 {
            evidence.reject_last_step();
        }
        evidence.name_worker(|_| format!("the product into buffer {odd} of {}", digests.len()));
        Ok(())
    }

    fn work(&self) -> Work {
        Work::per_element(self.results.len() * self.order * self.order, 24, 2 * self.order as u64)
    }

    fn remarks(&self) -> Remarks {
        let filled = (self.results.len() + 2) * self.order * self.order * size_of::<f64>();
        let counts = (self.results.len() > 1).then(|| ("bytes filled".into(), filled as u64));
        Remarks { counts: counts.into_iter().collect(), ..Remarks::default() }
    }
}
