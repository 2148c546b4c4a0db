use rankproof_numerics::BackendError;
use rankproof_ranks::PeerFailed;

/// Why the energy could not be computed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The sizes or values of the inputs cannot be used. The message names the input.
    #[error("{0}")]
    Invalid(String),
    /// The device or the memory failed.
    #[error(fmt = BackendError::fmt_wrapper)]
    Backend(#[from] BackendError),
    /// Another rank failed.
    #[error(transparent)]
    Peer(#[from] PeerFailed),
}
