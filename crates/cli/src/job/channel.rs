//! What a rank, its supervisor and the collector tell each other, as lines of JSON on a socket.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rankproof_harness::Event;
use rankproof_ranks::deadline::Status;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::contact::Contact;

/// From a rank to its supervisor, and from there to the collector.
#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    /// Sent all the time.
    Status(Status),
    /// A case begins or ends, or something was observed.
    Event(Event),
    /// Rank 0 asks how other supervisors can reach the collector, which may be on other hosts.
    AskForContact { several_hosts: bool },
    /// MPI has started, and this is the answer to that question.
    Joined(Option<Contact>),
    /// This rank has been computing for so long that the others may give up waiting for it.
    StillComputing(usize),
    /// The rank has been told the job's status, and is ending MPI.
    Leaving(u8),
}

/// From the collector to a supervisor, and from there to its rank.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Order {
    Start(Start),
    Contact(Option<Contact>),
    /// The job is over. It is orderly if every rank can still end MPI.
    Exit {
        status: u8,
        is_orderly: bool,
    },
}

/// What a rank needs to start. No launcher sees it, so none can take the user's text for its own syntax.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Start {
    /// The user's command line.
    pub arguments: Vec<OsString>,
    pub stand_ins: StandIns,
    /// Why the collector refuses the command. The ranks of a launcher must still meet, to end together.
    pub refusal: Option<String>,
    pub timeout: Duration,
}

/// The files that the ranks use in place of streams.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StandIns {
    /// Each input that is a stream, with its copy.
    pub inputs: Vec<(OsString, OsString)>,
    /// For `--output`.
    pub array: Option<OsString>,
}

/// One end of a socket. Clones share it.
#[derive(Clone)]
pub struct Channel {
    socket: Arc<File>,
    /// Keeps the lines of several threads apart.
    writing: Arc<Mutex<()>>,
}

impl Channel {
    pub fn new(socket: impl Into<OwnedFd>) -> Self {
        Self { socket: Arc::new(socket.into().into()), writing: Arc::default() }
    }

    pub fn pair() -> io::Result<(Self, Self)> {
        UnixStream::pair().map(|(one, other)| (Self::new(one), Self::new(other)))
    }

    /// If the other end is gone, [`receive_all`](Self::receive_all) shows that.
    pub fn send(&self, message: &impl Serialize) {
        let line = serde_json::to_string(message).expect("a message is plain data") + "\n";
        let _writing = self.writing.lock();
        let _ = (&*self.socket).write_all(line.as_bytes());
    }

    /// The messages, until the other end closes. Call it once.
    pub fn receive_all<T: DeserializeOwned>(&self) -> impl Iterator<Item = T> + Send + use<T> {
        BufReader::new(self.socket.clone()).lines().map_while(|line| serde_json::from_str(&line.ok()?).ok())
    }
}

impl StandIns {
    /// The file to open for the input `path`.
    pub fn input(&self, path: &std::path::Path) -> std::path::PathBuf {
        self.inputs.iter().find(|(stream, _)| stream == path.as_os_str()).map_or(path.into(), |(_, copy)| copy.into())
    }
}
