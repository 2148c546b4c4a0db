//! NCCL, loaded at run time. cudarc supplies its types, but does not look for `libnccl.so.2`, which is the
//! only name that NVIDIA's wheels and run-time packages have.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use rankproof_gpu::cudarc::driver::sys::{CUresult, CUstream, cuStreamQuery};
use rankproof_gpu::cudarc::nccl::sys::{ncclComm_t, ncclDataType_t, ncclRedOp_t, ncclUniqueId};
use rankproof_gpu::{Device, Version};
use rankproof_harness::Unsupported;
use rankproof_numerics::library_file;
use rankproof_ranks::{Group, deadline};

use super::data::{Buffers, Call, Collective};

const SUCCESS: c_int = 0;
const INVALID_USAGE: c_int = 5;
/// 2.10 brought bf16, and 2.13 `ncclGetLastError`.
const OLDEST_VERSION: c_int = 21300;

// SAFETY: loading NCCL runs only its own initialisers.
static LIBRARY: LazyLock<Option<libloading::Library>> =
    LazyLock::new(|| unsafe { libloading::Library::new("libnccl.so.2") }.ok());

/// Calls a function of NCCL, given each argument with its C type. The caller answers for both.
macro_rules! nccl {
    ($name:ident($($argument:expr => $type:ty),*) -> $result:ty) => {{
        let library = LIBRARY.as_ref().expect("`require` has found it");
        library.get::<unsafe extern "C" fn($($type),*) -> $result>(stringify!($name)).expect("this version has it")($($argument),*)
    }};
}

/// The version and file of NCCL. It fails, with the remedy, unless one that is new enough can be loaded.
pub fn require() -> Result<(Version, PathBuf)> {
    let Some(library) = &*LIBRARY else {
        bail!("libnccl.so.2 was not found; install NCCL and put its folder on LD_LIBRARY_PATH");
    };
    let mut version = 0;
    // SAFETY: it writes one integer.
    let function = unsafe {
        nccl!(ncclGetVersion(&mut version => *mut c_int) -> c_int);
        *library.get::<*const c_void>("ncclGetVersion")?
    };
    let file = library_file(function).unwrap_or_default();
    ensure!(version >= OLDEST_VERSION, "{} is too old; install NCCL 2.13 or later", file.display());
    Ok((Version([version / 10_000, version / 100 % 100, version % 100].map(c_int::unsigned_abs).into()), file))
}

fn check(status: c_int) -> Result<()> {
    if status == SUCCESS {
        return Ok(());
    }
    // SAFETY: NCCL ignores the communicator, and returns a text that it keeps.
    let detail =
        unsafe { CStr::from_ptr(nccl!(ncclGetLastError(std::ptr::null_mut() => ncclComm_t) -> *const c_char)) };
    Err(anyhow!("NCCL failed with error {status}: {}; NCCL_DEBUG=INFO tells more", detail.to_string_lossy().trim()))
}

/// NCCL's communicator over the ranks of a group. Dropping it ends whatever it is doing.
pub struct Communicator {
    handle: ncclComm_t,
    device: Device,
}

impl Communicator {
    /// Collective. It fails on all ranks or on none.
    pub fn new(group: &Group, device: &Device) -> Result<Self> {
        let mut id = ncclUniqueId { internal: [0; _] };
        group.agree(if group.is_root() {
            // SAFETY: it writes one id.
            check(unsafe { nccl!(ncclGetUniqueId(&mut id => *mut ncclUniqueId) -> c_int) })
        } else {
            Ok(())
        })?;
        let of_root = group.broadcast(0, Some(id.internal.to_vec()));
        id.internal.copy_from_slice(&of_root);
        device.bind()?;
        let (mut handle, ranks, rank) = (std::ptr::null_mut(), group.size() as c_int, group.rank() as c_int);
        // SAFETY: it writes one handle.
        let status = deadline::in_mpi(|| unsafe {
            nccl!(ncclCommInitRank(&mut handle => *mut ncclComm_t, ranks => c_int, id => ncclUniqueId, rank => c_int) -> c_int)
        });
        let made = check(status).map(|()| Self { handle, device: device.clone() });
        // That is NCCL's answer to two ranks on one GPU.
        let is_refused = group.any(status == INVALID_USAGE);
        group.agree(made).map_err(|error| if is_refused { Unsupported(format!("{error:#}")).into() } else { error })
    }

    /// Queues `call`.
    pub fn start(&self, call: &Call, buffers: &mut Buffers) -> Result<()> {
        assert!(call.bytes() <= buffers.sent.len().min(buffers.received.len()), "the buffers are too small");
        let (from, to) = (buffers.sent.as_raw::<c_void>(), buffers.received.as_raw::<c_void>());
        let (count, element, sum) = (call.count, call.element.in_nccl(), ncclRedOp_t::ncclSum);
        let (handle, stream) = (self.handle, self.device.stream().cu_stream());
        macro_rules! collective {
            ($name:ident($($buffer:expr),+; $($extra:expr => $type:ty)?)) => {
                check(nccl!($name(
                    $($buffer => *mut c_void,)+ count => usize, element => ncclDataType_t, $($extra => $type,)?
                    handle => ncclComm_t, stream => CUstream
                ) -> c_int))
            };
        }
        // A first call waits for the other ranks, to make its connections.
        // SAFETY: the assertion keeps every call inside the buffers, which wait for the device before they are freed.
        deadline::in_mpi(|| unsafe {
            match call.collective {
                Collective::AllReduce => collective!(ncclAllReduce(from, to; sum => ncclRedOp_t)),
                Collective::AllGather => collective!(ncclAllGather(from, to;)),
                Collective::ReduceScatter => collective!(ncclReduceScatter(from, to; sum => ncclRedOp_t)),
                Collective::Broadcast => collective!(ncclBroadcast(from, to; call.root as c_int => c_int)),
                Collective::AllToAll => {
                    check(nccl!(ncclGroupStart() -> c_int))?;
                    let queued = (0..call.ranks).try_for_each(|peer| {
                        let offset = peer * count * call.element.bytes();
                        collective!(ncclSend(from.wrapping_byte_add(offset); peer as c_int => c_int))?;
                        collective!(ncclRecv(to.wrapping_byte_add(offset); peer as c_int => c_int))
                    });
                    check(nccl!(ncclGroupEnd() -> c_int)).and(queued)
                }
            }
        })
    }

    /// Says whether what was queued has ended within `patience`.
    pub fn wait(&self, patience: Duration) -> Result<bool> {
        let start = deadline::running_time();
        deadline::in_mpi(|| {
            while deadline::running_time() - start < patience {
                // SAFETY: the device keeps its stream alive.
                match unsafe { cuStreamQuery(self.device.stream().cu_stream()) } {
                    CUresult::CUDA_ERROR_NOT_READY => std::thread::yield_now(),
                    status => return Ok(status.result().map(|()| true)?),
                }
            }
            Ok(false)
        })
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        // Unlike destroying it, this ends a kernel that waits for other ranks.
        // SAFETY: the handle is not used again.
        deadline::in_mpi(|| unsafe { nccl!(ncclCommAbort(self.handle => ncclComm_t) -> c_int) });
    }
}
