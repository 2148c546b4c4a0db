//! MPI's launchers listen on every interface, and cannot be told otherwise. In a network namespace of
//! their own, no other host can reach them.

use std::ffi::CStr;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use rustix::fs::{Mode, OFlags};
use rustix::net::{AddressFamily, SocketType};
use rustix::process::{getegid, geteuid};
use rustix::thread::{UnshareFlags, unshare_unsafe};

/// Starts what `command` makes with only a loopback of its own or, where the kernel forbids that, as usual.
pub fn spawn_without_network(command: impl Fn() -> Command) -> io::Result<Child> {
    let (user, group) = (geteuid(), getegid());
    let [user_map, group_map] = [user.as_raw(), group.as_raw()].map(|id| format!("{id} {id} 1"));
    let isolate = move || {
        // Other users than root may make a network only inside a user namespace, where they keep their ids.
        let with_user = if user.is_root() { UnshareFlags::empty() } else { UnshareFlags::NEWUSER };
        // SAFETY: the descriptor table is not among what is unshared.
        unsafe { unshare_unsafe(UnshareFlags::NEWNET | with_user) }?;
        if !user.is_root() {
            write(c"/proc/self/setgroups", "deny")?;
            write(c"/proc/self/uid_map", &user_map)?;
            write(c"/proc/self/gid_map", &group_map)?;
        }
        bring_up_loopback()
    };
    let mut isolated = command();
    // SAFETY: between fork and exec, `isolate` only makes system calls.
    unsafe { isolated.pre_exec(isolate) }.spawn().or_else(|_| command().spawn())
}

fn write(path: &CStr, text: &str) -> io::Result<()> {
    rustix::io::write(rustix::fs::open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?, text.as_bytes())?;
    Ok(())
}

fn bring_up_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: an all-zero request is valid, and the call only reads it.
    let status = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(bytemuck::cast_slice(b"lo"));
        request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_RUNNING) as libc::c_short;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)
    };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
