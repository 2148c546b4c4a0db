//! How supervisors reach the collector, and how it keeps out everyone else.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::channel::Channel;

const PATIENCE: Duration = Duration::from_secs(3);

type Secret = [u8; 16];

/// Where the collector listens.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Contact {
    /// On a socket in this folder, which only its owner can enter.
    Folder(OsString),
    /// At one of these addresses. Each side proves that it belongs to the job by its secret, which the
    /// ranks pass on through MPI.
    Tcp { addresses: Vec<SocketAddr>, of_collector: Secret, of_supervisors: Secret },
}

impl Contact {
    /// Listens in `folder`, and hands each connection to `accept`.
    pub fn listen_in(folder: &Path, accept: impl Fn(Channel) + Send + 'static) -> io::Result<()> {
        let listener = with_socket_path(folder, |path| UnixListener::bind(path))?;
        thread::spawn(move || listener.incoming().flatten().map(Channel::new).for_each(accept));
        Ok(())
    }

    /// Listens on the loopback, or on all interfaces if the job has `several_hosts`.
    pub fn listen(several_hosts: bool, accept: impl Fn(Channel) + Clone + Send + 'static) -> io::Result<Self> {
        let (listener, hosts) = if several_hosts {
            // On Linux, the first takes IPv4 too.
            let anywhere = [(Ipv6Addr::UNSPECIFIED, 0).into(), SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0))];
            let interfaces = if_addrs::get_if_addrs()?.into_iter();
            let reachable = interfaces.filter(|interface| !interface.is_loopback() && !interface.is_link_local());
            (TcpListener::bind(&anywhere[..])?, reachable.map(|interface| interface.ip()).collect())
        } else {
            (TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?, vec![IpAddr::from(Ipv4Addr::LOCALHOST)])
        };
        let port = listener.local_addr()?.port();
        let (mut of_collector, mut of_supervisors) = (Secret::default(), Secret::default());
        let mut random = File::open("/dev/urandom")?;
        random.read_exact(&mut of_collector).and_then(|()| random.read_exact(&mut of_supervisors))?;
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let accept = accept.clone();
                let greeted = move || {
                    expect(&mut stream, of_supervisors).and_then(|()| stream.write_all(&of_collector)).map(|()| stream)
                };
                thread::spawn(move || greeted().map(|stream| accept(Channel::new(stream))));
            }
        });
        Ok(Self::Tcp {
            addresses: hosts.into_iter().map(|host| (host, port).into()).collect(),
            of_collector,
            of_supervisors,
        })
    }

    pub fn connect(&self) -> io::Result<Channel> {
        let (addresses, of_collector, of_supervisors) = match self {
            Self::Folder(folder) => {
                return with_socket_path(Path::new(folder), |path| UnixStream::connect(path)).map(Channel::new);
            }
            Self::Tcp { addresses, of_collector, of_supervisors } => (addresses, *of_collector, *of_supervisors),
        };
        // Not every network of the collector's host reaches this one, so all are tried at once.
        let (sender, connected) = mpsc::channel();
        for &address in addresses {
            let sender = sender.clone();
            thread::spawn(move || {
                let mut stream = TcpStream::connect_timeout(&address, PATIENCE)?;
                stream.write_all(&of_supervisors).and_then(|()| expect(&mut stream, of_collector))?;
                sender.send(stream).map_err(io::Error::other)
            });
        }
        drop(sender);
        connected.recv().map(Channel::new).map_err(|_| io::ErrorKind::HostUnreachable.into())
    }
}

fn expect(stream: &mut TcpStream, secret: Secret) -> io::Result<()> {
    let mut given = Secret::default();
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.read_exact(&mut given)?;
    stream.set_read_timeout(None)?;
    if given == secret { Ok(()) } else { Err(io::ErrorKind::PermissionDenied.into()) }
}

/// A socket's path has at most 107 bytes, and a scheduler's `TMPDIR` can be longer. This path is short.
fn with_socket_path<T>(folder: &Path, use_path: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let folder = File::open(folder)?;
    use_path(Path::new(&format!("/proc/self/fd/{}/collector", folder.as_raw_fd())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_who_has_the_secret_is_heard() {
        let (sender, accepted) = mpsc::channel();
        let contact = Contact::listen(false, move |channel| sender.send(channel).unwrap()).unwrap();
        let Contact::Tcp { addresses, of_collector, .. } = contact.clone() else { panic!("{contact:?}") };
        assert!(addresses.iter().all(|address| address.ip().is_loopback()));
        assert!(Contact::Tcp { addresses, of_collector, of_supervisors: Secret::default() }.connect().is_err());
        contact.connect().unwrap().send(&7);
        assert_eq!(accepted.recv().unwrap().receive_all::<u8>().collect::<Vec<_>>(), [7]);
    }
}
