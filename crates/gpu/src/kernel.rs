use std::ffi::c_void;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUfunction_attribute};
use cudarc::driver::{CudaFunction, CudaModule};

use crate::{Device, DeviceSlice, During, Result};

/// The threads of a warp.
pub const WARP: usize = 32;

/// The compiled kernels of one [`Source`](crate::Source).
#[derive(Clone, Debug)]
pub struct Module {
    device: Device,
    module: Arc<CudaModule>,
}

impl Module {
    pub(crate) fn new(device: Device, module: Arc<CudaModule>) -> Self {
        Self { device, module }
    }

    /// The `extern "C"` kernel of this name.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let function = self.module.load_function(name).during("finding a kernel")?;
        Ok(Kernel { device: self.device.clone(), function, overlaps: false })
    }
}

/// The shape of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    /// Blocks along x, y and z. A grid without blocks launches nothing.
    pub blocks: [usize; 3],
    /// Threads in a block, all along x.
    pub threads: usize,
    /// Dynamic shared memory for each block.
    pub shared_bytes: usize,
}

impl Grid {
    /// A row of blocks.
    pub fn new(blocks: usize, threads: usize) -> Self {
        Self { blocks: [blocks, 1, 1], threads, shared_bytes: 0 }
    }

    /// A row with at least so many threads.
    pub fn covering(threads: usize) -> Self {
        const BLOCK: usize = 256;
        Self::new(threads.div_ceil(BLOCK), BLOCK)
    }

    /// The same row with no more than `blocks` blocks.
    pub fn at_most(self, blocks: usize) -> Self {
        Self { blocks: [self.blocks[0].min(blocks), 1, 1], ..self }
    }
}

/// A kernel, ready to be queued on its device's stream with [`launch!`](crate::launch).
#[derive(Clone, Debug)]
pub struct Kernel {
    device: Device,
    function: CudaFunction,
    overlaps: bool,
}

impl Kernel {
    /// The same kernel, which from sm_90 on may start while the one before it runs. It must call
    /// `wait_for_kernel_before` of `warp.cuh` before it touches what that one writes.
    pub fn overlapping(self) -> Self {
        Self { overlaps: self.device.architecture() >= 90, ..self }
    }

    /// Lets a block have more than the default 48 KiB of dynamic shared memory.
    pub fn allow_shared_bytes(&self, bytes: usize) -> Result<()> {
        self.device.bind()?;
        self.function
            .set_attribute(CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes as i32)
            .during("raising a kernel's shared memory")
    }

    /// As many blocks as the device runs at once, for a kernel whose threads stride over the work.
    pub fn resident_grid(&self, threads: usize, shared_bytes: usize) -> Result<Grid> {
        self.device.bind()?;
        let blocks = self
            .function
            .occupancy_max_active_blocks_per_multiprocessor(threads as u32, shared_bytes, None)
            .during("asking for a kernel's occupancy")?;
        Ok(Grid { shared_bytes, ..Grid::new(blocks.max(1) as usize * self.device.multiprocessors(), threads) })
    }

    /// Queues the kernel. Unlike cudarc's launch builder, it allocates nothing.
    ///
    /// # Safety
    /// The parameters match the kernel's in number and type, it stays inside the memory that they
    /// name, and it writes only where the caller has exclusive access.
    pub unsafe fn launch<const N: usize>(&self, grid: Grid, parameters: [Parameter; N]) -> Result<()> {
        const ACTION: &str = "launching a kernel";
        if grid.blocks.contains(&0) {
            return Ok(());
        }
        let [x, y, z] = grid.blocks.map(u32::try_from);
        let mut overlap = sys::CUlaunchAttribute {
            id: sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
            pad: [0; 4],
            value: sys::CUlaunchAttributeValue { programmaticStreamSerializationAllowed: 1 },
        };
        let config = sys::CUlaunchConfig {
            gridDimX: x.during(ACTION)?,
            gridDimY: y.during(ACTION)?,
            gridDimZ: z.during(ACTION)?,
            blockDimX: grid.threads as u32,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: grid.shared_bytes as u32,
            hStream: self.device.stream().cu_stream(),
            attrs: &mut overlap,
            numAttrs: self.overlaps.into(),
        };
        let mut addresses = parameters.each_ref().map(Parameter::address);
        self.device.bind()?;
        // SAFETY: the caller answers for the parameters, which the driver copies before it returns.
        unsafe {
            sys::cuLaunchKernelEx(&config, self.function.cu_function(), addresses.as_mut_ptr(), std::ptr::null_mut())
        }
        .result()
        .during(ACTION)
    }
}

/// Queues a [`Kernel`] on a [`Grid`] with these [`Argument`]s. It is unsafe as [`Kernel::launch`] is.
#[macro_export]
macro_rules! launch {
    ($kernel:expr, $grid:expr $(, $argument:expr)* $(,)?) => {{
        use $crate::Argument as _;
        $kernel.launch($grid, [$($argument.parameter()),*])
    }};
}

/// The bytes of one kernel parameter.
#[derive(Clone, Copy, Debug)]
pub enum Parameter<'a> {
    /// A scalar or an address, in the leading bytes.
    Scalar([u8; 8]),
    /// A struct, passed by value.
    Struct(&'a [u8]),
}

impl<'a> Parameter<'a> {
    /// A `#[repr(C)]` struct, passed by value.
    pub fn of_struct(value: &'a impl bytemuck::NoUninit) -> Self {
        Self::Struct(bytemuck::bytes_of(value))
    }

    fn address(&self) -> *mut c_void {
        match self {
            Self::Scalar(bytes) => bytes.as_ptr(),
            Self::Struct(bytes) => bytes.as_ptr(),
        }
        .cast_mut()
        .cast()
    }
}

/// What [`launch!`](crate::launch) can pass. `usize` is `u64` in the kernel, and a slice is its address.
pub trait Argument {
    /// The bytes that the kernel receives.
    fn parameter(&self) -> Parameter<'_>;
}

macro_rules! scalar_arguments {
    ($($scalar:ty),*) => {$(
        impl Argument for $scalar {
            fn parameter(&self) -> Parameter<'_> {
                let mut bytes = [0; 8];
                bytes[..size_of::<Self>()].copy_from_slice(&self.to_ne_bytes());
                Parameter::Scalar(bytes)
            }
        }
    )*};
}
scalar_arguments!(i32, u32, i64, u64, usize, f64);

impl<T> Argument for DeviceSlice<T> {
    fn parameter(&self) -> Parameter<'_> {
        Parameter::Scalar(self.device_address().to_ne_bytes())
    }
}

impl Argument for Parameter<'_> {
    fn parameter(&self) -> Parameter<'_> {
        *self
    }
}
