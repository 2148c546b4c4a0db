use rankproof_numerics::BackendError;
use rankproof_ranks::PeerFailed;

/// Why a solver could not be made or used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A shape, a spacing, the ranks' parts or an array's length is not what it must be.
    #[error("{0}")]
    Invalid(String),
    /// The device or the memory failed.
    #[error(fmt = BackendError::fmt_wrapper)]
    Backend(#[from] BackendError),
    /// Another rank failed.
    #[error(transparent)]
    Peer(#[from] PeerFailed),
}

pub(crate) fn check_cells(charge: usize, potential: usize, cells: usize) -> Result<(), Error> {
    if charge == cells && potential == cells {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "this rank has {cells} cells, but the charge has {charge} elements and the potential {potential}"
    )))
}
