use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use cudarc::driver::sys::CUdevice_attribute as Attribute;
use cudarc::driver::{CudaContext, CudaModule, CudaStream};
use cudarc::nvrtc::Ptx;
use rankproof_numerics::BackendError;

use crate::{During, Identity, Library, Module, Result, Source};

const QUERY: &str = "querying the device";

/// One stream on one GPU. Clones share both.
#[derive(Clone, Debug)]
pub struct Device {
    stream: Arc<CudaStream>,
    multiprocessors: usize,
    architecture: u32,
    modules: Arc<Mutex<HashMap<Source, Arc<CudaModule>>>>,
}

impl Device {
    /// Works on the caller's stream.
    pub fn new(stream: Arc<CudaStream>) -> Result<Self> {
        let context = stream.context();
        let (major, minor) = context.compute_capability().during(QUERY)?;
        let multiprocessors = context.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT).during(QUERY)?;
        Ok(Self {
            stream,
            multiprocessors: multiprocessors as usize,
            architecture: (10 * major + minor) as u32,
            modules: Arc::default(),
        })
    }

    /// How many GPUs this process can see. None is an error.
    pub fn count() -> Result<usize> {
        Library::Driver.require()?;
        let what = match CudaContext::device_count() {
            Ok(count @ 1..) => return Ok(count as usize),
            Ok(_) => "no GPU is visible".to_string(),
            Err(error) => format!("no GPU is usable ({:?})", error.0),
        };
        Err(BackendError::Missing { what, remedy: "check `nvidia-smi` and CUDA_VISIBLE_DEVICES" })
    }

    /// Works on a new stream of the visible GPU with this number.
    pub fn open(ordinal: usize) -> Result<Self> {
        Library::Driver.require()?;
        let context = CudaContext::new(ordinal).during("opening the device")?;
        Self::new(context.new_stream().during("creating a stream")?)
    }

    /// The same GPU with a new stream, which first waits for the work queued so far.
    pub fn fork(&self) -> Result<Self> {
        Ok(Self { stream: self.stream.fork().during("creating a stream")?, ..self.clone() })
    }

    /// The stream that all work is queued on.
    pub fn stream(&self) -> &Arc<CudaStream> {
        &self.stream
    }

    /// The number of streaming multiprocessors.
    pub fn multiprocessors(&self) -> usize {
        self.multiprocessors
    }

    /// The compute capability as in `sm_90`.
    pub fn architecture(&self) -> u32 {
        self.architecture
    }

    /// The size of the L2 cache.
    pub fn cache_bytes(&self) -> Result<usize> {
        Ok(self.stream.context().attribute(Attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE).during(QUERY)? as usize)
    }

    /// The shared memory that a block can be [allowed](crate::Kernel::allow_shared_bytes).
    pub fn most_shared_bytes(&self) -> Result<usize> {
        let attribute = Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN;
        Ok(self.stream.context().attribute(attribute).during(QUERY)? as usize)
    }

    /// The device memory that is not in use.
    pub fn free_bytes(&self) -> Result<u64> {
        self.bind()?;
        Ok(self.stream.context().mem_get_info().during(QUERY)?.0 as u64)
    }

    /// The GPU's UUID, model and address.
    pub fn identity(&self) -> Result<Identity> {
        Identity::of(self.stream.context().ordinal())
    }

    /// The kernels of `source`, compiled for this GPU at their first use.
    pub fn load(&self, source: &Source) -> Result<Module> {
        let mut modules = self.modules.lock().expect("no panic holds this lock");
        if !modules.contains_key(source) {
            let cubin = Ptx::from_binary(source.compile_cached(self.architecture)?);
            modules.insert(source.clone(), self.stream.context().load_module(cubin).during("loading a kernel")?);
        }
        Ok(Module::new(self.clone(), modules[source].clone()))
    }

    /// Makes this GPU the calling thread's, as raw CUDA calls need.
    pub fn bind(&self) -> Result<()> {
        self.stream.context().bind_to_thread().during("selecting the device")
    }
}
