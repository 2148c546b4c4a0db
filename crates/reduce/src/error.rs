use rankproof_numerics::BackendError;

/// Why a grid could not be described or reduced.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// No rank has a cell. All ranks get this alike.
    #[error("the grid is empty: no rank has a cell")]
    Empty,
    /// A block reaches further than can be addressed.
    #[error("a block of {0:?} cells is too large: its fields would not fit the address space")]
    TooLarge([usize; 3]),
    /// A field ends before this rank's last cell.
    #[error("a field has {actual} elements on this rank, but its block needs {needed}")]
    Length {
        /// The elements up to the last cell.
        needed: usize,
        /// The field's.
        actual: usize,
    },
    /// The device or the memory failed.
    #[error(fmt = BackendError::fmt_wrapper)]
    Backend(#[from] BackendError),
}
