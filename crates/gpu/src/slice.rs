use std::marker::PhantomData;
use std::ops::{Bound, Deref, DerefMut, Index, IndexMut, Range, RangeBounds};
use std::ptr::{self, NonNull};

use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{DevicePtr, DevicePtrMut, SyncOnDrop};
use rankproof_numerics::Array;

use crate::Device;

/// Elements in device memory, borrowed and cut like `[T]`.
///
/// A reference to it holds a device address and a length. It covers no host bytes, so nothing can
/// read through it.
#[repr(transparent)]
pub struct DeviceSlice<T> {
    element: PhantomData<fn() -> T>,
    units: [()],
}

impl<T> DeviceSlice<T> {
    fn pointer(address: CUdeviceptr, len: usize) -> *mut Self {
        // CUDA gives empty allocations the address 0, which a reference cannot have.
        let start = NonNull::new(address as *mut ()).unwrap_or(NonNull::<u128>::dangling().cast());
        ptr::slice_from_raw_parts_mut(start.as_ptr(), len) as *mut Self
    }

    /// # Safety
    /// `len` elements at `address` stay allocated, and are not written, for `'a`.
    pub unsafe fn from_raw_parts<'a>(address: CUdeviceptr, len: usize) -> &'a Self {
        // SAFETY: a non-null pointer to zero bytes is a valid reference.
        unsafe { &*Self::pointer(address, len) }
    }

    /// # Safety
    /// `len` elements at `address` stay allocated, and are not otherwise used, for `'a`.
    pub unsafe fn from_raw_parts_mut<'a>(address: CUdeviceptr, len: usize) -> &'a mut Self {
        // SAFETY: a non-null pointer to zero bytes is a valid reference.
        unsafe { &mut *Self::pointer(address, len) }
    }

    /// The address of the first element.
    pub fn device_address(&self) -> CUdeviceptr {
        self.units.as_ptr() as CUdeviceptr
    }

    /// The same address, as NVIDIA's libraries take it.
    pub fn as_raw<Raw>(&self) -> *mut Raw {
        self.device_address() as *mut Raw
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.units.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.units.is_empty()
    }

    /// The size in bytes.
    pub fn bytes(&self) -> usize {
        self.len() * size_of::<T>()
    }

    /// The elements before `middle` and the rest.
    pub fn split_at_mut(&mut self, middle: usize) -> (&mut Self, &mut Self) {
        // SAFETY: the parts lie inside `self` and do not overlap.
        unsafe { (&mut *self.part(..middle), &mut *self.part(middle..)) }
    }

    fn part(&self, bounds: impl RangeBounds<usize>) -> *mut Self {
        let len = self.units[(bounds.start_bound().cloned(), bounds.end_bound().cloned())].len();
        let start = match bounds.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before + 1,
            Bound::Unbounded => 0,
        };
        Self::pointer(self.device_address() + (start * size_of::<T>()) as CUdeviceptr, len)
    }
}

impl<T, R: RangeBounds<usize>> Index<R> for DeviceSlice<T> {
    type Output = Self;

    fn index(&self, bounds: R) -> &Self {
        // SAFETY: `part` checks the bounds.
        unsafe { &*self.part(bounds) }
    }
}

impl<T, R: RangeBounds<usize>> IndexMut<R> for DeviceSlice<T> {
    fn index_mut(&mut self, bounds: R) -> &mut Self {
        // SAFETY: `part` checks the bounds.
        unsafe { &mut *self.part(bounds) }
    }
}

// SAFETY: a device slice is made only from an allocation of its length, and `part` checks the bounds.
unsafe impl<T> Array<T> for DeviceSlice<T>
where
    Self: IndexMut<Range<usize>, Output = Self>,
{
    fn len(&self) -> usize {
        self.units.len()
    }

    fn address(&self) -> *const T {
        self.as_raw()
    }

    fn address_mut(&mut self) -> *mut T {
        self.as_raw()
    }
}

/// A cudarc slice or view, lent for reading. Dropping it tells cudarc that the stream used it.
pub struct Borrowed<'a, T> {
    slice: &'a DeviceSlice<T>,
    _record_use: SyncOnDrop<'a>,
}

/// A cudarc slice or view, lent for writing.
pub struct BorrowedMut<'a, T> {
    slice: &'a mut DeviceSlice<T>,
    _record_use: SyncOnDrop<'a>,
}

impl Device {
    /// Lends the caller's cudarc memory to a workload, without a copy.
    pub fn view<'a, T>(&'a self, values: &'a impl DevicePtr<T>) -> Borrowed<'a, T> {
        let (address, _record_use) = values.device_ptr(self.stream());
        // SAFETY: `values` is borrowed for as long as the slice is.
        Borrowed { slice: unsafe { DeviceSlice::from_raw_parts(address, values.len()) }, _record_use }
    }

    /// Lends the caller's cudarc memory to a workload for writing.
    pub fn view_mut<'a, T>(&'a self, values: &'a mut impl DevicePtrMut<T>) -> BorrowedMut<'a, T> {
        let len = values.len();
        let (address, _record_use) = values.device_ptr_mut(self.stream());
        // SAFETY: `values` is borrowed exclusively for as long as the slice is.
        BorrowedMut { slice: unsafe { DeviceSlice::from_raw_parts_mut(address, len) }, _record_use }
    }
}

impl<T> Deref for Borrowed<'_, T> {
    type Target = DeviceSlice<T>;

    fn deref(&self) -> &DeviceSlice<T> {
        self.slice
    }
}

impl<T> Deref for BorrowedMut<'_, T> {
    type Target = DeviceSlice<T>;

    fn deref(&self) -> &DeviceSlice<T> {
        self.slice
    }
}

impl<T> DerefMut for BorrowedMut<'_, T> {
    fn deref_mut(&mut self) -> &mut DeviceSlice<T> {
        self.slice
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ten_doubles() -> &'static DeviceSlice<f64> {
        // SAFETY: the address is never used on a device.
        unsafe { DeviceSlice::from_raw_parts(0x1000, 10) }
    }

    #[test]
    fn a_part_starts_whole_elements_further_on() {
        let part = &ten_doubles()[2..][1..4];
        assert_eq!((part.device_address(), part.len()), (0x1018, 3));
    }

    #[test]
    #[should_panic(expected = "out of range")]
    fn a_part_past_the_end_panics() {
        let _ = &ten_doubles()[4..11];
    }
}
