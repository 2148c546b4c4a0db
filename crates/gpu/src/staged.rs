//! Large copies from and to ordinary memory. The driver stages them on one thread, at a fraction of the
//! link's speed. Here all threads copy one half of a pinned buffer while the other half crosses the link.

use rankproof_numerics::{Element, Host, Memory};

use crate::pinned::LARGE;
use crate::{Device, DeviceSlice, Pinned, Result};

/// Below this, pinning the buffer costs about what it saves.
const FEWEST_BYTES: usize = 2 * LARGE;

fn half_len<T>() -> usize {
    (LARGE / 2).div_ceil(size_of::<T>())
}

pub(crate) fn write<T: Element>(device: &Device, from: &[T], to: &mut DeviceSlice<T>) -> Result<()> {
    if size_of_val(from) < FEWEST_BYTES {
        return device.write(from, to);
    }
    let mut buffer = Pinned::zeros(device, 2 * half_len::<T>())?;
    let (mut here, mut crossing) = buffer.split_at_mut(half_len::<T>());
    for (piece, start) in from.chunks(half_len::<T>()).zip((0..).step_by(half_len::<T>())) {
        Host.copy(piece, &mut here[..piece.len()])?;
        device.synchronize()?;
        std::mem::swap(&mut here, &mut crossing);
        // SAFETY: the stream is synchronised before this half is filled again, and when the buffer is dropped.
        unsafe { device.queue_write(&crossing[..piece.len()], &mut to[start..][..piece.len()]) }?;
    }
    device.synchronize()
}

pub(crate) fn read<T: Element>(device: &Device, from: &DeviceSlice<T>, to: &mut [T]) -> Result<()> {
    if from.bytes() < FEWEST_BYTES {
        return device.read(from, to);
    }
    let mut buffer = Pinned::zeros(device, 2 * half_len::<T>())?;
    let (mut here, mut crossing) = buffer.split_at_mut(half_len::<T>());
    let mut arrived: &mut [T] = &mut [];
    for (piece, start) in to.chunks_mut(half_len::<T>()).zip((0..).step_by(half_len::<T>())) {
        // SAFETY: the stream is synchronised before this half is read, and when the buffer is dropped.
        unsafe { device.queue_read(&from[start..][..piece.len()], &mut crossing[..piece.len()]) }?;
        Host.copy(&here[..arrived.len()], arrived)?;
        device.synchronize()?;
        std::mem::swap(&mut here, &mut crossing);
        arrived = piece;
    }
    Host.copy(&here[..arrived.len()], arrived)
}
