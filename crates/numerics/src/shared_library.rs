use std::ffi::{CStr, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// The loaded file that holds this function, which tells which of several installed libraries is in use.
#[expect(clippy::not_unsafe_ptr_arg_deref, reason = "`dladdr` only compares the address")]
pub fn library_file(function: *const c_void) -> Option<PathBuf> {
    // SAFETY: `dladdr` fills `found` with a file name that lives as long as the library.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        let is_known = libc::dladdr(function, &mut found) != 0;
        is_known.then(|| OsStr::from_bytes(CStr::from_ptr(found.dli_fname).to_bytes()).into())
    }
}
