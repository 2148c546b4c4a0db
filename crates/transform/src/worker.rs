use rankproof_numerics::BackendError;

use crate::items::Items;

/// Hands a worker up to so many items, or none when it is to stop.
pub(crate) type Supply<'s, 'a> = &'s mut dyn FnMut(usize) -> Option<Items<'a>>;

/// A GPU, or the workspace of one CPU thread. Each has its own part of S.
pub(crate) trait Worker: Send + Sync {
    /// How many threads it can keep busy with these items.
    fn threads_wanted(&self, _items: &Items) -> usize {
        1
    }

    /// Computes all that `supply` gives, on up to so many `threads` of the pool. Whatever it returns,
    /// it no longer touches the items.
    fn drain(&self, supply: Supply, threads: usize) -> Result<(), BackendError>;

    /// Computes one item on the calling thread, beside other callers.
    fn one(&self, item: Items) -> Result<(), BackendError> {
        let mut item = Some(item);
        self.drain(&mut |_| item.take(), 1)
    }

    /// Whether [`read_sum`](Self::read_sum) leaves out the upper triangle.
    fn reads_a_triangle(&self) -> bool {
        false
    }

    /// Copies or adds its part of S to `s`. It has computed an item since it was last cleared.
    fn read_sum(&self, s: &mut [f64], mode: Mode) -> Result<(), BackendError>;

    /// Fills all that it writes on the way with NaN, so that nothing left by an earlier batch can pass.
    #[cfg(feature = "suite")]
    fn poison(&self) -> Result<(), BackendError>;

    /// Forgets its part of S.
    fn clear_sum(&self) -> Result<(), BackendError>;
}

/// What happens to the values that are already in a destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Replace,
    Add,
}

impl Mode {
    pub fn store(self, from: &[f64], to: &mut [f64]) {
        match self {
            Self::Replace => to.copy_from_slice(from),
            Self::Add => to.iter_mut().zip(from).for_each(|(to, from)| *to += from),
        }
    }
}

/// The lock's contents. After a worker's panic they are only numbers, and the panic is on its way up.
pub(crate) fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
