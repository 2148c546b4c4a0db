use rankproof_numerics::BackendError;
use rankproof_ranks::PeerFailed;

/// Why a transform could not be set up or applied. Shapes are rows, then columns.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The first factor of a product has not as many columns as the second has rows.
    #[error("the shapes do not chain: {first_name} is {}×{} and {second_name} is {}×{}", first[0], first[1], second[0], second[1])]
    Chain {
        /// The left factor.
        first_name: &'static str,
        /// Its shape.
        first: [usize; 2],
        /// The right factor.
        second_name: &'static str,
        /// Its shape.
        second: [usize; 2],
    },
    /// A matrix has no rows or no columns, or more than cuBLAS can count.
    #[error("{name} is {}×{}, but each side must be from 1 to {}", shape[0], shape[1], i32::MAX)]
    Shape {
        /// The matrix.
        name: &'static str,
        /// Its shape.
        shape: [usize; 2],
    },
    /// A slice does not hold the matrices that it should.
    #[error("the length of {name} is {actual}, not {count} × ({}×{})", shape[0], shape[1])]
    Length {
        /// The slice.
        name: &'static str,
        /// Its length.
        actual: usize,
        /// How many matrices it should hold.
        count: usize,
        /// Their shape.
        shape: [usize; 2],
    },
    /// The results cannot take the place of the items.
    #[error("a result is {}×{}, so it cannot replace an item of {}×{}", result[0], result[1], item[0], item[1])]
    NotInPlace {
        /// The shape of an item.
        item: [usize; 2],
        /// The shape of its result.
        result: [usize; 2],
    },
    /// [`Workers::Gpus`](crate::Workers::Gpus) was given no device.
    #[error("there is no GPU to work on; pass one or more, or use the CPU")]
    NoGpu,
    /// A device or the memory failed.
    #[error(fmt = BackendError::fmt_wrapper)]
    Backend(#[from] BackendError),
    /// Another rank failed.
    #[error(transparent)]
    Peer(#[from] PeerFailed),
}

pub(crate) fn check_length(name: &'static str, actual: usize, count: usize, shape: [usize; 2]) -> Result<(), Error> {
    let fits = count.saturating_mul(shape[0]).saturating_mul(shape[1]) == actual;
    if fits { Ok(()) } else { Err(Error::Length { name, actual, count, shape }) }
}
