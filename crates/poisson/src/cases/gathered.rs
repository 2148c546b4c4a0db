use anyhow::Result;
use rankproof_harness::{Evidence, Fault, Remarks, Trial, Work};
use rankproof_numerics::{Comparison, Host, Memory};
use rankproof_ranks::Group;

use super::problem::Problem;
use super::{Examined, work};
use crate::Gathered;
use crate::mesh::{cells_in, extract, place};

/// A solve on rank 0 for every rank's block. The other ranks run no kernel, so they never wait for a
/// turn on a GPU that they share.
pub(super) struct GatheredTrial<'a, S: Examined> {
    solver: Gathered<S>,
    memory: S::Memory,
    problem: &'a Problem<'a>,
    alone: Group,
    /// The block as it should be, and the copy that the solver is given.
    true_charge: Vec<f64>,
    charge: Vec<f64>,
    potential: Vec<f64>,
}

impl<'a, S: Examined> GatheredTrial<'a, S> {
    /// Collective.
    pub fn new(solver: Gathered<S>, memory: &S::Memory, problem: &'a Problem) -> Result<Self> {
        let group = &problem.group;
        problem.require_room_to_check(if group.is_root() { problem.mesh.cells() } else { 0 })?;
        let charge = group.agree(problem.charge(&problem.own_block()))?;
        let (true_charge, potential, alone) = (charge.clone(), vec![0.0; charge.len()], group.split(group.rank()));
        Ok(Self { solver, memory: memory.clone(), problem, alone, true_charge, charge, potential })
    }

    /// This rank's block of the owner's `grid`, by way of MPI. Collective.
    fn block_of(&self, grid: &[f64]) -> Vec<f64> {
        let message = |block| {
            let mut values = vec![0.0; if grid.is_empty() { 0 } else { cells_in(block) }];
            extract(grid, block, self.problem.mesh.shape(), &mut values);
            values
        };
        self.problem.group.all_to_all(self.solver.blocks.iter().map(message).collect()).swap_remove(0)
    }

    /// On the owner, the grid of every rank's `block`. Collective.
    fn grid_of(&self, block: &[f64]) -> Vec<f64> {
        let Problem { group, mesh, .. } = self.problem;
        let messages = (0..group.size()).map(|rank| if rank == 0 { block.into() } else { Vec::new() });
        let mut grid = vec![f64::NAN; if group.is_root() { mesh.cells() } else { 0 }];
        for (values, block) in group.all_to_all(messages.collect()).iter().zip(&self.solver.blocks) {
            place(values, block, mesh.shape(), &mut grid);
        }
        grid
    }
}

impl<S: Examined> Trial for GatheredTrial<'_, S> {
    fn reset(&mut self) -> Result<()> {
        self.charge.copy_from_slice(&self.true_charge);
        self.potential.fill(f64::NAN);
        let poisoned = self.solver.owner.as_mut().map_or(Ok(()), |owner| {
            owner.solver.poison(&self.memory, self.problem.rebuild_green)?;
            self.memory.fill(&mut owner.charge, f64::NAN)?;
            self.memory.fill(&mut owner.potential, f64::NAN)?;
            self.memory.synchronize()
        });
        // No rank may copy its block before the poison is in.
        self.problem.group.agree(poisoned.map_err(Into::into))
    }

    fn execute(&mut self, fault: &mut Fault) -> Result<()> {
        fault.offer(&Host, &mut self.charge[..])?;
        match self.problem.rebuild_green {
            true => self.solver.rebuild_and_solve(self.problem.mesh.spacing(), &self.charge, &mut self.potential)?,
            false => self.solver.solve(&self.charge, &mut self.potential)?,
        }
        match &mut self.solver.owner {
            Some(owner) => Ok(fault.offer(&self.memory, &mut owner.potential)?),
            None => Ok(()),
        }
    }

    fn observe(&mut self, evidence: &mut Evidence) -> Result<()> {
        let (problem, memory, owner) = (self.problem, &self.memory, self.solver.owner.as_ref());
        let nothing = memory.zeros(0)?;
        let (table, charge, potential) = match owner {
            Some(owner) => (owner.solver.green_table(), &*owner.charge, &*owner.potential),
            None => (&*nothing, &*nothing, &*nothing),
        };
        let all_planes = 0..problem.mesh.shape()[0];

        // Each rank answers for its own copies, there and back.
        let charge = problem.group.agree(memory.download(charge).map_err(anyhow::Error::from))?;
        evidence.own("block gathered", &Host, &self.block_of(&charge)[..], 0, |arrived| {
            Comparison::same_bits(arrived, |index| self.true_charge[index])
        })?;
        evidence.own("G", memory, table, 0, |table| problem.check_table(all_planes.clone(), table))?;
        let table = evidence.last_values();
        evidence.own("potential on the owner", memory, potential, 0, |potential| match owner {
            Some(_) => problem.check_potential(&self.alone, all_planes, [&table, &charge, potential]),
            None => Comparison::default(),
        })?;
        let solved = evidence.last_values();
        evidence.own("block returned", &Host, &self.potential[..], 0, |returned| {
            let sent = self.block_of(&solved);
            Comparison::same_bits(returned, |index| sent[index])
        })?;
        evidence.own("potential", &Host, &self.grid_of(&self.potential)[..], 0, |potential| {
            Comparison::same_bits(potential, |index| solved[index])
        })
    }

    fn work(&self) -> Work {
        work(self.problem.mesh, self.charge.len(), self.problem.rebuild_green)
    }

    fn remarks(&self) -> Remarks {
        let note = match self.solver.why_not_ipc() {
            None => "gathered on rank 0 through CUDA IPC".into(),
            Some(reason) => format!("gathered on rank 0 by MPI: {reason}"),
        };
        Remarks { note: Some(note), ..Remarks::default() }
    }
}
