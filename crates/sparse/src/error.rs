use rankproof_numerics::BackendError;
use rankproof_ranks::PeerFailed;

/// Why a matrix could not be made or used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Arrays or sizes do not describe a matrix.
    #[error("{0}")]
    Invalid(String),
    /// A file cannot be read as a matrix.
    #[error("{file}{}: {cause}", line.map(|line| format!(" line {line}")).unwrap_or_default())]
    File {
        /// Its path.
        file: String,
        /// The line at fault, from 1.
        line: Option<usize>,
        /// What is wrong there.
        cause: String,
    },
    /// The matrix does not fit the format, or the backend lacks the format. All ranks get this alike.
    #[error("{0}")]
    Unsupported(String),
    /// A vector is not as long as this rank's block.
    #[error("{name} has {actual} elements on this rank, not {expected}")]
    Length {
        /// The vector.
        name: &'static str,
        /// The length of the block.
        expected: usize,
        /// The vector's.
        actual: usize,
    },
    /// The device or the memory failed.
    #[error(fmt = BackendError::fmt_wrapper)]
    Backend(#[from] BackendError),
    /// Another rank failed.
    #[error(transparent)]
    Peer(#[from] PeerFailed),
}

pub(crate) fn check_length(name: &'static str, actual: usize, expected: usize) -> Result<(), Error> {
    if actual == expected { Ok(()) } else { Err(Error::Length { name, expected, actual }) }
}
