use anyhow::Result;
use ndarray::ArrayView3;
use rankproof_harness::{Evidence, Fault, ReferenceSum, Remarks, Trial, Work};
use rankproof_numerics::{Analysis, Array, BackendError, Comparison, ExactSum, Host, Memory};

use super::check::WCheck;
use super::clock::{self, Clock};
use crate::kernels::{Buffer, Values};
use crate::share::Share;
use crate::slices::Slices;
use crate::tiles::Tile;
use crate::triples::Observer;
use crate::{Kernels, Terms, Triples, reference};

/// The whole evaluation.
///
/// It keeps only each triple's energy. The check computes W again, holds that against the inputs,
/// and requires the kept energies to be those that the reference finds from this W.
pub(super) struct EnergyTrial<'a, K: Kernels> {
    triples: Triples<'a, K>,
    check: WCheck<'a>,
    clock: Clock<K::Memory>,
    energies: Buffer<K>,
    own: ExactSum,
    total: f64,
}

struct Recorder<'a, K: Kernels> {
    memory: K::Memory,
    clock: &'a mut Clock<K::Memory>,
    fault: &'a mut Fault,
    energies: &'a mut Values<K>,
    recorded: usize,
}

impl<K: Kernels> Observer<K> for Recorder<'_, K> {
    fn before_tile(&mut self, slices: &mut Slices<K::Memory>, tile: &Tile) -> Result<(), BackendError> {
        self.clock.before_tile(slices, tile)
    }

    fn before_sum(&mut self, energies: &mut Values<K>) -> Result<(), BackendError> {
        self.fault.offer(&self.memory, energies)?;
        let start = self.recorded;
        self.recorded += energies.len();
        self.memory.copy(energies, &mut self.energies[start..self.recorded])
    }
}

impl<'a, K: Kernels> EnergyTrial<'a, K> {
    pub fn new(kernels: &K, check: WCheck<'a>, clock: Clock<K::Memory>, spare_bytes: u64) -> Result<Self> {
        let plan = check.plan;
        // Counting this rank's triples takes long if they are far too many to hold.
        kernels.memory().require((plan.triples / plan.ranks * size_of::<f64>()) as u64)?;
        let energies = kernels.memory().zeros(plan.own_triples().len())?;
        let share = || Share::new(kernels, check.inputs, plan, Some(spare_bytes / 2), clock.has_barriers());
        let triples = Triples::around(&clock.group, kernels, plan, share)?;
        Ok(Self { triples, check, clock, energies, own: ExactSum::default(), total: f64::NAN })
    }

    /// The comparisons of W and of the kept energies.
    fn compare(&mut self) -> Result<[Comparison; 2], BackendError> {
        let Self { triples, check, energies, .. } = self;
        let (energies, first) = (triples.share.kernels.memory().download(energies)?, triples.share.own_triples.start);
        let [mut of_w, mut of_energies] = [Comparison::default(); 2];
        triples.for_each_tile(Terms::Both, |tile, w| {
            of_w = of_w.and(check.compare(tile, w));
            let (inputs, cube) = (check.inputs, tile.shape.cube());
            let expected = tile.map_triples(|number, triple| {
                let w = ArrayView3::from_shape([tile.shape.no; 3], &w[number * cube..][..cube]).expect("W is a cube");
                reference::energy(inputs, triple, w)
            });
            let actual = &energies[tile.first - first..][..tile.count];
            // Each side rounds once for each element of W.
            let share = Analysis::for_sum(inputs.is_generated(), cube, cube).share_of_worst_case(2 * cube);
            let comparison =
                Comparison::within(actual, |number| (expected[number].value, share * expected[number].bound));
            of_energies = of_energies.and(comparison.starting_at(tile.first - first));
        })?;
        Ok([of_w, of_energies])
    }
}

impl<K: Kernels> Trial for EnergyTrial<'_, K> {
    fn reset(&mut self) -> Result<()> {
        self.triples.poison()?;
        let memory = self.triples.share.kernels.memory();
        memory.fill(&mut self.energies, f64::NAN)?;
        Ok(memory.synchronize()?)
    }

    fn execute(&mut self, fault: &mut Fault) -> Result<()> {
        let Self { triples, clock, energies, .. } = self;
        let memory = triples.share.kernels.memory().clone();
        clock.start();
        self.own = triples.own_energy(&mut Recorder::<K> { memory, clock, fault, energies, recorded: 0 })?;
        clock.stop()?;
        fault.offer_sum(&mut self.own);
        self.total = clock.group.sum(&self.own).round();
        Ok(())
    }

    fn observe(&mut self, evidence: &mut Evidence) -> Result<()> {
        self.clock.gather_rates(self.work());
        let mut compared = Ok(Default::default());
        evidence.own(self.check.name(), &Host, &[], 0, |_| {
            compared = self.compare();
            compared.as_ref().map_or(Comparison::default(), |[of_w, _]| *of_w)
        })?;
        let ([_, of_energies], share) = (compared?, &self.triples.share);
        evidence.own(
            "energy of each triple",
            share.kernels.memory(),
            &self.energies,
            share.own_triples.start,
            |_| of_energies,
        )?;
        let energies = evidence.last_values();
        let own = || ReferenceSum::of(energies.len(), |index| energies[index]);
        evidence.own_sum("energy of the rank", &self.own, || own().compare(&self.own))?;
        evidence.combined("energy", &[self.total], |total| {
            let expected = own().across(&self.clock.group).round();
            Comparison::same_bits(total, |_| expected)
        })
    }

    fn work(&self) -> Work {
        clock::work(self.check.plan, self.triples.share.own_triples.len(), Terms::Both)
    }

    fn remarks(&self) -> Remarks {
        let mut remarks = self.clock.remarks(&self.triples.share.slices);
        let energy = format!("E(T) = {}", self.total);
        remarks.note = Some(remarks.note.map_or(energy.clone(), |rates| format!("{energy}; {rates}")));
        remarks
    }
}
