use std::cell::OnceCell;

use anyhow::Result;
use rankproof_harness::{Evidence, Fault, Trial, Work};
use rankproof_numerics::{Comparison, Host, Memory, Peak};
use rankproof_ranks::Tally;

use super::Pass;
use super::problem::Problem;
use crate::{Grid, Kernels, Kind};

type Buffer<K> = <<K as Kernels>::Memory as Memory>::Buffer<f64>;

/// The fields in one backend's memory. The first case to run puts them there for all.
pub(super) struct Resident<'a, K: Kernels> {
    kernels: &'a K,
    problem: &'a Problem<'a>,
    fields: OnceCell<Vec<Buffer<K>>>,
}

impl<'a, K: Kernels> Resident<'a, K> {
    pub fn new(kernels: &'a K, problem: &'a Problem) -> Self {
        Self { kernels, problem, fields: OnceCell::new() }
    }

    /// Collective.
    fn fields(&self) -> Result<&[Buffer<K>]> {
        if let Some(fields) = self.fields.get() {
            return Ok(fields);
        }
        let (memory, problem) = (self.kernels.memory(), self.problem);
        let upload = || {
            memory.require(
                (problem.block().span() as u64).saturating_mul((problem.components() * size_of::<f64>()) as u64),
            )?;
            (0..problem.components()).map(|component| problem.upload(memory, component)).collect::<Result<_>>()
        };
        let fields = problem.group.agree(upload())?;
        Ok(self.fields.get_or_init(|| fields))
    }
}

/// One pass over the fields.
pub(super) struct PassTrial<'a, K: Kernels> {
    problem: &'a Problem<'a>,
    fields: &'a [Buffer<K>],
    grid: Grid<K>,
    pass: Pass,
    own: Vec<Tally>,
    values: Vec<f64>,
}

impl<'a, K: Kernels> PassTrial<'a, K> {
    pub fn new(resident: &'a Resident<K>, pass: Pass) -> Result<Self> {
        let (problem, count) = (resident.problem, pass.reductions().len());
        let (fields, grid) = (resident.fields()?, Grid::new(&problem.group, resident.kernels, problem.block())?);
        Ok(Self { problem, fields, grid, pass, own: vec![Tally::default(); count], values: vec![0.0; count] })
    }
}

impl<K: Kernels> Trial for PassTrial<'_, K> {
    fn reset(&mut self) -> Result<()> {
        self.values.fill(f64::NAN);
        Ok(())
    }

    fn execute(&mut self, fault: &mut Fault) -> Result<()> {
        let fields = std::array::from_fn(|component| &*self.fields[component % self.fields.len()]);
        let tap = &mut |tallies: &mut [Tally]| {
            offer(fault, self.pass.reductions()[0].kind(), &mut tallies[0]);
            self.own.clone_from_slice(tallies);
        };
        match self.pass {
            Pass::One(reduction) => self.values[0] = self.grid.tapped_one(reduction, fields, tap)?,
            Pass::All => self.values.copy_from_slice(&self.grid.tapped_all(fields, tap)?.0),
        }
        Ok(())
    }

    fn observe(&mut self, evidence: &mut Evidence) -> Result<()> {
        let (problem, reductions) = (self.problem, self.pass.reductions());
        for (&reduction, own) in reductions.iter().zip(&self.own) {
            let (name, expected) = (format!("{reduction} on this rank"), || problem.expected(reduction));
            match reduction.kind() {
                kind @ (Kind::Max | Kind::Min) => evidence.own(&name, &Host, &[kind.finish(own, 1)], 0, |extreme| {
                    let expected = expected().extreme;
                    Comparison::same_bits(extreme, |_| expected)
                }),
                Kind::Rms | Kind::Sum => evidence.own_sum(&name, &own.sum, || expected().sum.compare(&own.sum)),
                Kind::RmsExp => evidence.own_sum(&name, &own.sum, || {
                    let reference = (expected().sum.round(), expected().sum_bound());
                    Comparison::within(&[own.sum.round()], |_| reference)
                }),
            }?;
        }
        evidence.combined("result", &self.values, |values| {
            let compare = |(index, &reduction)| {
                let (value, expected) = (&values[index..=index], problem.expected(reduction).across(&problem.group));
                let comparison = match reduction.kind() {
                    Kind::RmsExp => Comparison::within(value, |_| (expected.value(), expected.value_bound())),
                    _ => Comparison::same_bits(value, |_| expected.value()),
                };
                comparison.starting_at(index)
            };
            reductions.iter().enumerate().map(compare).fold(Comparison::default(), Comparison::and)
        })
    }

    fn work(&self) -> Work {
        Work::per_element(self.problem.block().cells(), (self.pass.components() * size_of::<f64>()) as u64, 0)
    }
}

fn offer(fault: &mut Fault, kind: Kind, tally: &mut Tally) {
    if kind.is_extreme() {
        let mut value = [tally.peak.value()];
        fault.offer(&Host, &mut value).expect("the host has room for one value");
        tally.peak = Peak::of(value[0]);
    } else {
        fault.offer_sum(&mut tally.sum);
    }
}
