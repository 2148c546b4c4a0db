use std::fmt::Debug;

use rankproof_numerics::BackendError;

/// The result of a call into CUDA.
pub type Result<T> = std::result::Result<T, BackendError>;

/// Names the action in which a CUDA library's error came up.
pub trait During<T> {
    /// `action` reads like "copying to the device".
    fn during(self, action: &'static str) -> Result<T>;
}

impl<T, E: Debug> During<T> for std::result::Result<T, E> {
    fn during(self, action: &'static str) -> Result<T> {
        self.map_err(|cause| BackendError::Failed { action, cause: format!("{cause:?}") })
    }
}
