use std::ops::{DerefMut, Range};

use anyhow::Result;
use rankproof_harness::{Evidence, Fault, Operands, Placement, Remarks, Trial, Work};
use rankproof_numerics::{Comparison, Host, Memory, Seeded};
use rankproof_ranks::{Group, Partition};

use super::Transform;
use super::check::{Checker, MOST_FLOPS_IN_FULL};
use super::inputs::Role;
use crate::items::Items;
use crate::plan::{Operators, Plan};
use crate::workers::WorkerPool;
use crate::{Gram, Op, Workers};

/// Ordinary or pinned memory.
type Values = Box<dyn DerefMut<Target = [f64]>>;

/// One operation on this rank's items, from host memory to host memory.
pub(super) struct Pass {
    group: Group,
    plan: Plan,
    own: Range<usize>,
    exact: bool,
    is_generated: bool,
    probe: Option<Seeded>,
    library: Library,
    left: Vec<f64>,
    right: Vec<f64>,
    batch: Values,
    weights: Values,
    /// Each item's result, or S.
    results: Values,
    takers: Vec<usize>,
}

enum Library {
    Product(WorkerPool),
    Gram(Gram),
}

impl Library {
    fn pool(&self) -> &WorkerPool {
        let (Self::Product(pool) | Self::Gram(Gram { pool, .. })) = self;
        pool
    }
}

impl Pass {
    pub fn new(
        transform: &Transform,
        placement: &Placement,
        workers: Workers,
        plan: Plan,
        operands: Operands,
    ) -> Result<Self> {
        let (Plan { op, p, n, x, y }, inputs, group) = (plan, &transform.inputs, placement.group.clone());
        let own = Partition::even(inputs.count, group.size()).range(group.rank());
        let lens = [
            own.len() * plan.item_len(),
            own.len() * plan.weights_len(),
            own.len() * plan.result_len() + plan.sum_len(),
        ];
        let is_large = plan.flops() * inputs.count.div_ceil(group.size()) as f64 > MOST_FLOPS_IN_FULL;
        let operator_lens = [if op == Op::LeftRight { p * n } else { 0 }, if op == Op::Gram { 0 } else { x * y }];
        // The checker keeps a copy of the results.
        let check_len = lens[2].saturating_add(Checker::workspace(&plan, own.len(), is_large));
        require_doubles(lens.into_iter().chain(operator_lens).fold(check_len, usize::saturating_add))?;
        let [batch, weights, results] = lens.map(|len| -> Result<Values> {
            Ok(if transform.pinned { Box::new(placement.device().staging(len)?) } else { Box::new(Host.zeros(len)?) })
        });
        let (mut batch, mut weights, results) = (batch?, weights?, results?);
        let (mut left, mut right) = (Host.zeros(operator_lens[0])?, Host.zeros(operator_lens[1])?);
        let read = |role, part, values: &mut [f64]| inputs.read(role, &plan, operands, placement.seed, part, values);
        read(Role::Batch, own.clone(), &mut batch);
        read(Role::Weights, own.clone(), &mut weights);
        read(Role::Left, 0..p, &mut left);
        read(Role::Right, 0..x, &mut right);
        let library = match op {
            Op::Gram => Library::Gram(Gram::new(workers, [n, x])?),
            _ => Library::Product(WorkerPool::new(workers, plan, Operators { left: &left, right: &right })?),
        };
        require_doubles(check_len)?;
        Ok(Self {
            is_generated: inputs.are_generated(op),
            exact: operands == Operands::Integers,
            probe: is_large.then(|| Seeded::new(placement.seed, "transform probe")),
            takers: Host.zeros(own.len())?,
            results,
            group,
            plan,
            own,
            library,
            left,
            right,
            batch,
            weights,
        })
    }
}

fn require_doubles(len: usize) -> Result<()> {
    Ok(Host.require(len.saturating_mul(size_of::<f64>()) as u64)?)
}

impl Trial for Pass {
    fn reset(&mut self) -> Result<()> {
        match &mut self.library {
            Library::Product(pool) => pool.poison()?,
            Library::Gram(gram) => {
                gram.pool.poison()?;
                Host.fill(&mut gram.own, f64::NAN)?;
            }
        }
        Ok(Host.fill(&mut self.results, f64::NAN)?)
    }

    fn execute(&mut self, fault: &mut Fault) -> Result<()> {
        let (results, takers) = (&mut self.results[..], &mut self.takers[..]);
        let items =
            Items { count: self.own.len(), matrices: &self.batch, weights: &self.weights, results: &mut [], takers };
        match &mut self.library {
            Library::Product(pool) => {
                pool.clear()?;
                pool.run(Items { results, ..items })?;
                Ok(fault.offer(&Host, results)?)
            }
            Library::Gram(gram) => {
                gram.clear()?;
                gram.pool.run(items)?;
                Ok(gram.tapped_sum(&self.group, results, &mut |own| fault.offer(&Host, own))?)
            }
        }
    }

    fn observe(&mut self, evidence: &mut Evidence) -> Result<()> {
        let (plan, own, takers) = (self.plan, self.own.clone(), &self.takers);
        let (names, shares): (Vec<_>, Vec<_>) =
            self.library.pool().shares().map(|(name, items)| (name.to_string(), items)).unzip();
        let taken = shares.iter().sum::<usize>() as f64;
        evidence.own("items taken", &Host, &[taken], 0, |taken| Comparison::same_bits(taken, |_| own.len() as f64))?;

        let operators = Operators { left: &self.left, right: &self.right };
        let checker = Checker {
            plan,
            operators,
            batch: &self.batch,
            weights: &self.weights,
            exact: self.exact,
            is_generated: self.is_generated,
            probe: self.probe,
        };
        let Library::Gram(gram) = &mut self.library else {
            evidence.own("results", &Host, &self.results, own.start * plan.result_len(), |results| {
                checker.products(results)
            })?;
            if !own.is_empty() {
                evidence.name_worker(|index| names[takers[index / plan.result_len() - own.start]].clone());
            }
            return Ok(());
        };
        if self.group.size() > 1 {
            evidence.own("S on this rank", &Host, &gram.own, 0, |s| checker.sum(s, None))?;
        } else {
            evidence.combined("S", &self.results, |s| checker.sum(s, None))?;
        }
        evidence.name_worker(|index| {
            let busy: Vec<usize> = (0..names.len()).filter(|&worker| shares[worker] > 0).collect();
            let mut part = vec![0.0; plan.sum_len()];
            let is_at_fault = |&&worker: &&usize| {
                busy.len() == 1
                    || gram.pool.read_sum(|other| other == worker, &mut part).is_err()
                    || !checker.is_element_of_sum(part[index], index, |item| takers[item] == worker)
            };
            busy.iter().find(is_at_fault).map_or("the rank's workers together".into(), |&worker| names[worker].clone())
        });
        if self.group.size() > 1 {
            evidence.combined("S", &self.results, |s| checker.sum(s, Some(&self.group)))?;
        }
        Ok(())
    }

    fn work(&self) -> Work {
        let elements = self.batch.len() + self.weights.len() + self.results.len();
        Work { bytes: (elements * size_of::<f64>()) as u64, flops: self.own.len() as u64 * self.plan.flops() as u64 }
    }

    fn remarks(&self) -> Remarks {
        let busy = self.library.pool().shares().filter(|&(_, items)| items > 0);
        let counts = busy.map(|(name, items)| (format!("items of {name}"), items as u64)).collect();
        Remarks { counts, ..Remarks::default() }
    }
}
