use anyhow::{Context, Result};
use rankproof_gpu::cudarc::driver::CudaGraph;
use rankproof_gpu::cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use rankproof_gpu::{Device, During};
use rankproof_harness::{Evidence, Fault, Trial, Work};
use rankproof_numerics::Memory;

use super::passes::{Lines, check_lines, check_planes};
use super::problem::Problem;
use super::{Examined, work};
use crate::kernels::Buffer;
use crate::mesh::cells_in;

/// A solve on each rank's planes, which stay in the backend's memory.
pub(super) struct SlabsTrial<'a, S: Examined> {
    /// On one rank, a GPU backend's step is replayed from a CUDA graph, as a time loop can do.
    graph: Option<CudaGraph>,
    solver: S,
    memory: S::Memory,
    problem: &'a Problem<'a>,
    host_charge: Vec<f64>,
    charge: Buffer<S::Memory>,
    potential: Buffer<S::Memory>,
}

impl<'a, S: Examined> SlabsTrial<'a, S> {
    /// `gpu` is the device that `memory` belongs to. Collective.
    pub fn new(solver: S, (memory, gpu): (&S::Memory, Option<&Device>), problem: &'a Problem) -> Result<Self> {
        let slab = problem.mesh.slab(problem.own_planes());
        problem.require_room_to_check(cells_in(&slab))?;
        let trial = problem.charge(&slab).and_then(|host_charge| {
            let (charge, potential) = (memory.upload(&host_charge)?, memory.zeros(host_charge.len())?);
            let mut trial =
                Self { graph: None, solver, memory: memory.clone(), problem, host_charge, charge, potential };
            trial.graph = gpu.filter(|_| problem.group.size() == 1).map(|gpu| trial.capture(gpu)).transpose()?;
            Ok(trial)
        });
        problem.group.agree(trial)
    }

    /// Collective, even if the rebuild fails.
    fn step(&mut self) -> Result<()> {
        let rebuilt =
            if self.problem.rebuild_green { self.solver.rebuild(self.problem.mesh.spacing()) } else { Ok(()) };
        Ok(rebuilt.and(self.solver.solve(&self.charge, &mut self.potential))?)
    }

    fn capture(&mut self, gpu: &Device) -> Result<CudaGraph> {
        const ACTION: &str = "capturing a CUDA graph";
        gpu.stream().begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED).during(ACTION)?;
        let queued = self.step();
        // cudarc insists on a flag. This one does nothing, since the graph allocates nothing.
        let graph = gpu.stream().end_capture(CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH);
        queued?;
        graph.during(ACTION)?.context("the solver queued no work")
    }
}

impl<S: Examined> Trial for SlabsTrial<'_, S> {
    fn reset(&mut self) -> Result<()> {
        self.solver.poison(&self.memory, self.problem.rebuild_green)?;
        self.memory.fill(&mut self.potential, f64::NAN)?;
        Ok(self.memory.synchronize()?)
    }

    fn execute(&mut self, fault: &mut Fault) -> Result<()> {
        if let Some([_, charge, potential]) = self.solver.exchanges() {
            fault.offer_exchange(charge);
            fault.offer_exchange(potential);
        }
        match &self.graph {
            Some(graph) => graph.launch().during("launching a CUDA graph")?,
            None => self.step()?,
        }
        fault.offer(&self.memory, &mut self.potential)?;
        Ok(self.memory.synchronize()?)
    }

    fn observe(&mut self, evidence: &mut Evidence) -> Result<()> {
        let Self { solver, memory, problem, host_charge, .. } = self;
        let (mesh, planes) = (problem.mesh, problem.own_planes());
        let first_cell = planes.start * mesh.shape()[1] * mesh.shape()[2];
        evidence
            .own("G", memory, solver.green_table(), first_cell, |table| problem.check_table(planes.clone(), table))?;
        let table = evidence.last_values();
        if let Some([green, charge, potential]) = solver.exchanges() {
            evidence.exchange("G's lines", green, |sent| check_lines(Lines::Green, mesh, &table, sent))?;
            let green = evidence.last_values();
            evidence.exchange("charge's lines", charge, |sent| check_lines(Lines::Charge, mesh, host_charge, sent))?;
            let charge = evidence.last_values();
            evidence
                .exchange("planes", potential, |sent| check_planes(mesh, &problem.planes, [&green, &charge, sent]))?;
        }
        evidence.own("potential", memory, &self.potential, first_cell, |potential| {
            problem.check_potential(&problem.group, planes, [&table, host_charge, potential])
        })
    }

    fn work(&self) -> Work {
        work(self.problem.mesh, self.host_charge.len(), self.problem.rebuild_green)
    }
}
