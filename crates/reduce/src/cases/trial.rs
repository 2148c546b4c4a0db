use anyhow::Result;
use rankproof_harness::{Evidence, Fault, Trial, Work};
use rankproof_numerics::{Comparison, Host, Memory, Peak};
use rankproof_ranks::Tally;

use super::Pass;
use super::problem::Problem;
use crate::reference::{Partial, within_up_to_overflow};
use crate::{Grid, Kernels, Kind, Reduction, Rescale};

type Buffer<K> = <<K as Kernels>::Memory as Memory>::Buffer<f64>;

/// The fields in one backend's memory. The first case to run puts them there for all.
pub(super) struct Resident<K: Kernels> {
    kernels: K,
    fields: Vec<Buffer<K>>,
}

impl<K: Kernels> Resident<K> {
    /// Collective.
    pub fn new(kernels: K, problem: &Problem) -> Result<Self> {
        let memory = kernels.memory();
        let upload = || {
            memory.require(
                (problem.block().span() as u64).saturating_mul((problem.components() * size_of::<f64>()) as u64),
            )?;
            (0..problem.components()).map(|component| problem.upload(memory, component)).collect::<Result<_>>()
        };
        let fields = problem.group.agree(upload())?;
        Ok(Self { kernels, fields })
    }
}

/// What this rank found for one reduction.
#[derive(Default)]
struct Tallies {
    first: Tally,
    second: Option<(Rescale, Tally)>,
}

/// One pass over the fields.
pub(super) struct PassTrial<'a, K: Kernels> {
    problem: &'a Problem<'a>,
    fields: &'a [Buffer<K>],
    grid: Grid<K>,
    pass: Pass,
    /// In the order of [`Reduction::ALL`].
    own: [Tallies; 10],
    values: Vec<f64>,
}

impl<'a, K: Kernels> PassTrial<'a, K> {
    pub fn new(problem: &'a Problem, resident: &'a Resident<K>, pass: Pass) -> Result<Self> {
        let (fields, count) = (&resident.fields, pass.reductions().len());
        let grid = Grid::new(&problem.group, &resident.kernels, problem.block())?;
        Ok(Self { problem, fields, grid, pass, own: Default::default(), values: vec![0.0; count] })
    }
}

impl<K: Kernels> Trial for PassTrial<'_, K> {
    fn reset(&mut self) -> Result<()> {
        self.values.fill(f64::NAN);
        Ok(())
    }

    fn execute(&mut self, fault: &mut Fault) -> Result<()> {
        let fields = std::array::from_fn(|component| &*self.fields[component % self.fields.len()]);
        let tap = &mut |reduction: Reduction, rescale: Option<Rescale>, tally: &mut Tally| {
            offer(fault, reduction.kind(), tally);
            let own = &mut self.own[reduction.place()];
            own.second = rescale.map(|rescale| (rescale, tally.clone()));
            if rescale.is_none() {
                own.first = tally.clone();
            }
        };
        match self.pass {
            Pass::One(reduction) => self.values[0] = self.grid.tapped_one(reduction, fields, tap)?,
            Pass::All => self.values.copy_from_slice(&self.grid.tapped_all(fields, tap)?.0),
        }
        Ok(())
    }

    fn observe(&mut self, evidence: &mut Evidence) -> Result<()> {
        let (problem, reductions) = (self.problem, self.pass.reductions());
        for &reduction in reductions {
            let (name, kind) = (format!("{reduction} on this rank"), reduction.kind());
            let Tallies { first, second } = &self.own[reduction.place()];
            // A fault can decide whether there is a second pass, so that is no step of its own.
            let check = || {
                let compare = |rescale, tally| compare_tally(kind, tally, &problem.expected(reduction, rescale));
                let of_second = second.as_ref().map(|(rescale, tally)| compare(Some(*rescale), tally));
                compare(None, first).and(of_second.unwrap_or_default())
            };
            match kind.is_extreme() {
                true => evidence.own(&name, &Host, &[kind.finish(first, 1)], 0, |_| check())?,
                false => evidence.own_sum(&name, &first.sum, check)?,
            }
        }
        evidence.combined("result", &self.values, |values| {
            let compare =
                |(index, &reduction)| problem.expected_result(reduction).compare(values[index]).starting_at(index);
            reductions.iter().enumerate().map(compare).fold(Comparison::default(), Comparison::and)
        })
    }

    fn work(&self) -> Work {
        Work::per_element(self.problem.block().cells(), (self.pass.components() * size_of::<f64>()) as u64, 0)
    }
}

fn compare_tally(kind: Kind, tally: &Tally, expected: &Partial) -> Comparison {
    match kind {
        Kind::Max | Kind::Min => Comparison::same_bits(&[kind.finish(tally, 1)], |_| expected.extreme),
        Kind::Rms | Kind::Sum => expected.sum.compare(&tally.sum),
        Kind::RmsExp => within_up_to_overflow(tally.sum.round(), expected.sum.round(), expected.sum_bound()),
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
