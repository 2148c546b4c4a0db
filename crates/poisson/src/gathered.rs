mod messages;
mod window;

use rankproof_gpu::Device;
use rankproof_numerics::{Array, Memory};
use rankproof_ranks::Group;

use crate::error::check_cells;
use crate::kernels::Buffer;
use crate::mesh::cells_in;
use crate::slabs::check_same_mesh;
use crate::{Block, Error, Kernels, Mesh, Slabs, Solver};
use messages::Messages;
use window::Window;

/// How blocks travel to the owner and back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// Each rank copies straight to and from the owner's device memory, through CUDA IPC.
    Ipc,
    /// In MPI messages.
    Mpi,
}

/// The solver for ranks that share one GPU. Each owns a block of the mesh in host memory, and rank 0,
/// the owner, solves on the whole.
///
/// Its calls are collective, and allocate nothing. So is dropping it: the owner frees its memory only
/// when every rank has closed its handle.
pub struct Gathered<S: Solver> {
    group: Group,
    memory: S::Memory,
    shape: [usize; 3],
    pub(crate) blocks: Vec<Block>,
    way: Way,
    pub(crate) owner: Option<Owner<S>>,
}

pub(crate) struct Owner<S: Solver> {
    pub solver: S,
    pub charge: Buffer<S::Memory>,
    pub potential: Buffer<S::Memory>,
}

enum Way {
    Window(Window),
    /// With the reason why IPC is not used.
    Messages(Box<Messages>, String),
}

/// The block of `rank` when the last two axes are cut as evenly as `ranks` allows: 1×4×2 for eight.
pub fn even_block(shape: [usize; 3], rank: usize, ranks: usize) -> Block {
    let along_z = (1..=ranks.isqrt()).rfind(|&parts| ranks.is_multiple_of(parts)).unwrap_or(1);
    let part = |cells: usize, number: usize, parts: usize| cells * number / parts..cells * (number + 1) / parts;
    [0..shape[0], part(shape[1], rank / along_z, ranks / along_z), part(shape[2], rank % along_z, along_z)]
}

impl<K: Kernels> Gathered<Slabs<K>> {
    /// The ranks' blocks must cover the mesh without overlap, and may be empty. They travel by MPI if
    /// any rank asks for that or cannot use IPC. Collective: it fails on all ranks or on none.
    pub fn new(group: &Group, kernels: &K, mesh: Mesh, block: Block, route: Route) -> Result<Self, Error> {
        let solver = |alone: &Group| Slabs::new(alone, kernels, mesh, 0..mesh.shape()[0]);
        Self::around(solver, group, (kernels.memory(), kernels.gpu()), mesh, block, route)
    }
}

impl<S: Solver> Gathered<S> {
    /// `gpu` is the device that `memory` belongs to.
    pub(crate) fn around(
        solver: impl FnOnce(&Group) -> Result<S, Error>,
        group: &Group,
        (memory, gpu): (&S::Memory, Option<&Device>),
        mesh: Mesh,
        block: Block,
        route: Route,
    ) -> Result<Self, Error> {
        check_same_mesh(group, mesh)?;
        let (shape, blocks, alone) = (mesh.shape(), group.all_gather(&block), group.split(group.rank()));
        check_cover(&blocks, mesh)?;
        let owner = group.is_root().then(|| {
            let solver = solver(&alone)?;
            Ok::<_, Error>(Owner {
                solver,
                charge: memory.zeros(mesh.cells())?,
                potential: memory.zeros(mesh.cells())?,
            })
        });
        let owner = group.agree(owner.transpose())?;

        let arrays = owner.as_ref().map(|owner| [&owner.charge, &owner.potential].map(|array| array.address() as u64));
        let spans_nodes = group.any(group.node().size() < group.size());
        let window = match (group.any(route == Route::Mpi), gpu) {
            (_, None) => Err("there is no GPU".into()),
            (true, _) => Err("the caller chose so".into()),
            _ if spans_nodes => Err("the ranks are on several nodes".into()),
            (_, Some(gpu)) => Window::open(group, gpu, arrays, shape, block).map_err(|error| error.to_string()),
        };
        let way = match window {
            Ok(window) => Way::Window(window),
            Err(reason) => {
                let messages = Messages::new(group, &blocks, mesh).map_err(Error::from);
                Way::Messages(Box::new(group.agree(messages)?), reason)
            }
        };
        Ok(Self { group: group.clone(), memory: memory.clone(), shape, blocks, way, owner })
    }

    /// Why the blocks travel by MPI, if they do.
    pub fn why_not_ipc(&self) -> Option<&str> {
        match &self.way {
            Way::Window(_) => None,
            Way::Messages(_, reason) => Some(reason),
        }
    }

    /// Writes φ for this rank's block. It fails on all ranks or on none.
    pub fn solve(&mut self, charge: &[f64], potential: &mut [f64]) -> Result<(), Error> {
        self.run(None, charge, potential)
    }

    /// The same, after rebuilding Green's spectrum for rank 0's `spacing` while the blocks travel.
    pub fn rebuild_and_solve(&mut self, spacing: [f64; 3], charge: &[f64], potential: &mut [f64]) -> Result<(), Error> {
        self.run(Some(spacing), charge, potential)
    }

    fn run(&mut self, spacing: Option<[f64; 3]>, charge: &[f64], potential: &mut [f64]) -> Result<(), Error> {
        let Self { group, memory, blocks, way, owner, .. } = self;
        let checked = check_cells(charge.len(), potential.len(), cells_in(&blocks[group.rank()]));
        let mut rebuild =
            || owner.as_mut().zip(spacing).map_or(Ok(()), |(owner, spacing)| owner.solver.rebuild(spacing));
        let sent = match way {
            // The rebuild is only queued, and the copy has a stream of its own.
            Way::Window(window) => checked.and_then(|()| rebuild()).and_then(|()| Ok(window.put(charge)?)),
            Way::Messages(messages, _) => messages.gather(checked.map(|()| charge), rebuild),
        };
        // Each agreement is a barrier too: after it, every rank's copy or solve is complete.
        group.agree(sent)?;
        let solved = owner.as_mut().map_or(Ok(()), |Owner { solver, charge, potential }| {
            if let Way::Messages(messages, _) = way {
                memory.write(messages.assemble(blocks, self.shape), charge)?;
            }
            solver.solve(charge, potential)?;
            if let Way::Messages(messages, _) = way {
                memory.read(potential, messages.grid_mut())?;
            }
            Ok::<_, Error>(memory.synchronize()?)
        });
        group.agree(solved)?;
        let received = match way {
            Way::Window(window) => window.get(potential),
            Way::Messages(messages, _) => messages.scatter(blocks, self.shape, potential),
        };
        group.agree(received.map_err(Error::from))
    }
}

impl<S: Solver> Drop for Gathered<S> {
    fn drop(&mut self) {
        if let Way::Window(window) = &mut self.way
            && !window.close()
        {
            // Some rank may still have the memory open.
            std::mem::forget(self.owner.take());
        }
    }
}

fn check_cover(blocks: &[Block], mesh: Mesh) -> Result<(), Error> {
    let invalid = |cause: String| Err(Error::Invalid(cause));
    for (rank, block) in blocks.iter().enumerate() {
        if block.iter().zip(mesh.shape()).any(|(range, cells)| range.start > range.end || range.end > cells) {
            return invalid(format!("the block {block:?} of rank {rank} is not inside the mesh {mesh}"));
        }
        let overlaps = |other: &Block| block.iter().zip(other).all(|(a, b)| a.start.max(b.start) < a.end.min(b.end));
        if let Some(other) = blocks[..rank].iter().position(overlaps) {
            return invalid(format!("the blocks of ranks {other} and {rank} overlap"));
        }
    }
    match blocks.iter().map(cells_in).sum::<usize>() {
        covered if covered == mesh.cells() => Ok(()),
        covered => invalid(format!("the blocks cover {covered} of the mesh's {} cells", mesh.cells())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn eight_ranks_cut_one_by_four_by_two() {
        assert_eq!(even_block([16, 32, 32], 3, 8), [0..16, 8..16, 16..32]);
    }

    #[test]
    fn blocks_must_cover_the_mesh_once() {
        let mesh = Mesh::new([2, 3, 1], [1.0; 3]).unwrap();
        let refusal =
            |second: Block| check_cover(&[[0..2, 0..1, 0..1], second], mesh).map_err(|error| error.to_string());
        assert_eq!(refusal([0..2, 1..3, 0..1]), Ok(()));
        assert_eq!(refusal([0..2, 0..2, 0..1]).unwrap_err(), "the blocks of ranks 0 and 1 overlap");
        assert_eq!(refusal([0..2, 2..3, 0..1]).unwrap_err(), "the blocks cover 4 of the mesh's 6 cells");
        assert!(refusal([0..2, 2..4, 0..1]).unwrap_err().contains("not inside"));
    }
}
