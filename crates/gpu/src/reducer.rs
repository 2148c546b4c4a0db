use std::cell::Cell;
use std::marker::PhantomData;

use cudarc::driver::sys::{self, CUresult};
use rankproof_numerics::{BackendError, ExactSum, Memory, Peak};

use crate::{Device, DeviceBuffer, During, Grid, Kernel, Parameter, Pinned, Result, WARP};

/// No limb and no peak has this value, so a word that holds it has not arrived.
const PENDING: i64 = i64::MIN;
const POLLS_BETWEEN_QUERIES: u32 = 1 << 14;

/// Runs kernels built on `exact::reduce`, and owns their workspace, whose size is fixed.
///
/// The kernel writes its totals into pinned host memory, and the host polls for them: that saves a
/// copy and a synchronisation, which are most of the time of a small reduction.
#[derive(Debug)]
pub struct Reducer {
    device: Device,
    /// The running totals, then the count of finished blocks.
    scratch: DeviceBuffer<u64>,
    host: Pinned<i64>,
    one_launch_at_a_time: PhantomData<Cell<()>>,
}

/// What a reduction kernel found.
#[derive(Clone, Copy, Debug)]
pub struct Totals<'a> {
    sums: &'a [[i64; ExactSum::WORDS]],
    peaks: &'a [i64],
}

impl Totals<'_> {
    /// The kernel's `sums[index]`.
    pub fn sum(&self, index: usize) -> ExactSum {
        ExactSum::from_words(self.sums[index])
    }

    /// The kernel's `peaks[index]`.
    pub fn peak(&self, index: usize) -> Peak {
        Peak(self.peaks[index])
    }
}

impl Reducer {
    /// `exact::THREADS`.
    const THREADS: usize = 256;
    const WARPS: usize = Self::THREADS / WARP;
    const MOST_WORDS: usize = 8 * ExactSum::WORDS;

    /// A workspace for up to seven sums, with their peaks, at a time.
    pub fn new(device: &Device) -> Result<Self> {
        Ok(Self {
            device: device.clone(),
            scratch: device.zeros(Self::MOST_WORDS + 1)?,
            host: Pinned::zeros(device, Self::MOST_WORDS)?,
            one_launch_at_a_time: PhantomData,
        })
    }

    /// The grid that fills the device with `kernel`. Ask once, and [`fit`](Self::fit) it to each launch.
    pub fn full_grid(kernel: &Kernel) -> Result<Grid> {
        kernel.resident_grid(Self::THREADS, 0)
    }

    /// `full_grid` without the blocks that would get none of the `batches`. One always stays, to report.
    pub fn fit(full_grid: Grid, batches: usize) -> Grid {
        full_grid.at_most(batches.div_ceil(Self::WARPS).max(1))
    }

    /// Gives `launch` the `exact::Workspace` to pass to a kernel with this many sums and peaks, waits
    /// for that kernel, and hands its totals to `read`.
    pub fn run<T>(
        &self,
        (sums, peaks): (usize, usize),
        launch: impl FnOnce(Parameter) -> Result<()>,
        read: impl FnOnce(Totals) -> T,
    ) -> Result<T> {
        let words = sums * ExactSum::WORDS + peaks;
        assert!(words <= Self::MOST_WORDS, "too many sums and peaks for the workspace");
        let host = self.host.as_raw();
        for word in 0..words {
            // SAFETY: the assertion keeps `word` inside the allocation, and no kernel is writing.
            unsafe { host.add(word).write_volatile(PENDING) };
        }
        let workspace = [self.scratch.device_address(), self.scratch[Self::MOST_WORDS..].device_address(), host as u64];
        launch(Parameter::of_struct(&workspace))?;
        for word in 0..words {
            // SAFETY: as above; the kernel writes each word once, whole.
            self.poll(|| unsafe { host.add(word).read_volatile() } != PENDING)?;
        }
        std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
        let (sums, peaks) = self.host[..words].split_at(words - peaks);
        Ok(read(Totals { sums: sums.as_chunks().0, peaks }))
    }

    fn poll(&self, arrived: impl Fn() -> bool) -> Result<()> {
        const ACTION: &str = "waiting for a reduction";
        loop {
            for _ in 0..POLLS_BETWEEN_QUERIES {
                if arrived() {
                    return Ok(());
                }
                std::hint::spin_loop();
            }
            // A kernel that failed never writes.
            // SAFETY: the device keeps its stream alive.
            match unsafe { sys::cuStreamQuery(self.device.stream().cu_stream()) } {
                CUresult::CUDA_ERROR_NOT_READY => std::thread::yield_now(),
                CUresult::CUDA_SUCCESS if !arrived() => {
                    return Err(BackendError::Failed {
                        action: ACTION,
                        cause: "the kernel ended without a result".into(),
                    });
                }
                status => status.result().during(ACTION)?,
            }
        }
    }
}
