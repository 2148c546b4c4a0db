//! Blocks that travel by MPI, through a host copy of the grid on the owner.

use rankproof_numerics::{BackendError, Host, Memory};
use rankproof_ranks::{Exchange, Group, Partition};

use crate::mesh::{cells_in, extract, place};
use crate::{Block, Error, Mesh};

pub(super) struct Messages {
    there: Exchange<Host>,
    back: Exchange<Host>,
    /// Empty but on the owner.
    grid: Vec<f64>,
}

impl Messages {
    /// Not collective.
    pub fn new(group: &Group, blocks: &[Block], mesh: Mesh) -> Result<Self, BackendError> {
        let if_owner = |rank: usize, cells: usize| if rank == 0 { cells } else { 0 };
        let own = Partition::from_counts((0..group.size()).map(|rank| if_owner(rank, cells_in(&blocks[group.rank()]))));
        let all = Partition::from_counts(blocks.iter().map(|block| if_owner(group.rank(), cells_in(block))));
        Ok(Self {
            there: Exchange::new(group, &Host, own.clone(), all.clone())?,
            back: Exchange::new(group, &Host, all, own)?,
            grid: Host.zeros(if_owner(group.rank(), mesh.cells()))?,
        })
    }

    /// Sends the charge to the owner. Collective, even where there is an error for a charge.
    pub fn gather(
        &mut self,
        charge: Result<&[f64], Error>,
        meanwhile: impl FnOnce() -> Result<(), Error>,
    ) -> Result<(), Error> {
        let filled = charge.map(|charge| self.there.outbox_mut().copy_from_slice(charge));
        self.there.run(|| filled.and_then(|()| meanwhile()))?
    }

    /// On the owner, the grid of the blocks that were gathered.
    pub fn assemble(&mut self, blocks: &[Block], shape: [usize; 3]) -> &[f64] {
        for (block, message) in blocks.iter().zip(self.there.incoming().ranges()) {
            place(&self.there.inbox()[message], block, shape, &mut self.grid);
        }
        &self.grid
    }

    /// On the owner, the grid that is to be scattered.
    pub fn grid_mut(&mut self) -> &mut [f64] {
        &mut self.grid
    }

    /// Collective.
    pub fn scatter(&mut self, blocks: &[Block], shape: [usize; 3], potential: &mut [f64]) -> Result<(), BackendError> {
        for (rank, block) in blocks.iter().enumerate().filter(|_| !self.grid.is_empty()) {
            let message = self.back.outgoing().range(rank);
            extract(&self.grid, block, shape, &mut self.back.outbox_mut()[message]);
        }
        self.back.run(|| ())?;
        Host.copy(self.back.inbox(), potential)
    }
}
