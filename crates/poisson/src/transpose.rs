//! The all-to-all between the ranks' lines, `[ky][own x][row]`, and their planes, `[own ky][x][row]`.

use rankproof_numerics::{Array, BackendError};
use rankproof_ranks::{Exchange, Group, Partition};

use crate::{Field, Kernels, Rows};

/// The lines are already in the order of the messages. The planes hold a piece of each message in turn.
pub(crate) struct Transpose<K: Kernels> {
    pub exchange: Exchange<K::Memory>,
    kernels: K,
    /// The pieces of one plane.
    pieces: Partition,
    own_ky: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Towards {
    Planes,
    Lines,
}

impl<K: Kernels> Transpose<K> {
    /// Not collective.
    pub fn new(
        group: &Group,
        kernels: &K,
        (x, ky): (&Partition, &Partition),
        row: usize,
        towards: Towards,
    ) -> Result<Self, BackendError> {
        let scaled = |indices: &Partition, by: usize| Partition::from_counts(indices.ranges().map(|r| r.len() * by));
        let (own_x, own_ky) = (x.range(group.rank()).len(), ky.range(group.rank()).len());
        let (lines, planes) = (scaled(ky, own_x * row), scaled(x, own_ky * row));
        let (outgoing, incoming) = if towards == Towards::Planes { (lines, planes) } else { (planes, lines) };
        let exchange = Exchange::new(group, kernels.memory(), outgoing, incoming)?;
        Ok(Self { exchange, kernels: kernels.clone(), pieces: scaled(x, row), own_ky })
    }

    /// Sends the outbox if it was `filled`, and else NaN, so that no rank is stranded or misled. Collective.
    pub fn run<E: From<BackendError>>(&mut self, filled: Result<(), E>) -> Result<(), E> {
        if filled.is_err() {
            let _ = self.exchange.poison();
        }
        self.exchange.run(|| filled)?
    }

    /// From the inbox.
    pub fn unpack(&self, planes: &mut Field<K::Memory>) -> Result<(), BackendError> {
        let (count, to_pitch, end) = (self.own_ky, self.pieces.total(), planes.len());
        for (piece, message) in self.pieces.ranges().zip(self.exchange.incoming().ranges()) {
            if !message.is_empty() {
                let rows = Rows { count, width: piece.len(), from_pitch: piece.len(), to_pitch };
                self.kernels.copy_rows(rows, &self.exchange.inbox()[message], &mut planes[piece.start..end])?;
            }
        }
        Ok(())
    }

    /// To the outbox.
    pub fn pack(&mut self, planes: &Field<K::Memory>) -> Result<(), BackendError> {
        let (count, from_pitch) = (self.own_ky, self.pieces.total());
        for (rank, piece) in self.pieces.ranges().enumerate() {
            let message = self.exchange.outgoing().range(rank);
            if !message.is_empty() {
                let rows = Rows { count, width: piece.len(), from_pitch, to_pitch: piece.len() };
                let outbox = self.exchange.outbox_mut();
                self.kernels.copy_rows(rows, &planes[piece.start..planes.len()], &mut outbox[message])?;
            }
        }
        Ok(())
    }
}
