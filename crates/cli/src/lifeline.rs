//! A socket from each rank to the `rankproof` process that started it.
//!
//! It carries the report, whose verdict a launcher's own status would blur, and it closes when a rank dies:
//! that tells the supervisor which one did, and tells the ranks when the supervisor is gone.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Mutex, OnceLock};
use std::thread;

use rankproof_report::{Report, Verdict};
use serde::{Deserialize, Serialize};

/// Holds the socket's path.
pub const VARIABLE: &str = "RANKPROOF_LIFELINE";

/// What a rank tells its supervisor, as one line of JSON.
#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    Started {
        process: u32,
    },
    /// Rank 0's report so far.
    Progress(Box<Report>),
    /// What rank 0 is doing, and how many percent of it are done.
    Stage(String, u64),
    /// The rank cannot go on, and waits to be ended.
    Fatal {
        cause: String,
        is_own_fault: bool,
    },
    /// Rank 0's concluded report.
    Concluded {
        report: Box<Report>,
        is_bad_input: bool,
    },
    /// The rank has nothing left to do but exit.
    Finished,
}

/// A rank's message, or `None` when its socket has closed.
pub type Event = (usize, Option<Message>);

static CONNECTION: OnceLock<(usize, Mutex<UnixStream>)> = OnceLock::new();

/// Connects this rank to its supervisor, if it has one.
pub fn connect(rank: usize) -> io::Result<()> {
    let Some(path) = std::env::var_os(VARIABLE) else { return Ok(()) };
    let stream = UnixStream::connect(path)?;
    let mut silence = stream.try_clone()?;
    thread::spawn(move || {
        let _ = silence.read_exact(&mut [0]);
        signal_hook::low_level::exit(Verdict::Error.exit_status().into());
    });
    CONNECTION.get_or_init(|| (rank, Mutex::new(stream)));
    send(Message::Started { process: std::process::id() });
    Ok(())
}

/// Whether this rank has a supervisor, which then writes the reports and sets the status.
pub fn exists() -> bool {
    CONNECTION.get().is_some()
}

/// A supervisor that cannot hear it is gone, which ends this process too.
pub fn send(message: Message) {
    let Some((rank, stream)) = CONNECTION.get() else { return };
    let line = serde_json::to_string(&(rank, message)).expect("a message is plain data") + "\n";
    let _ = stream.lock().map(|mut stream| stream.write_all(line.as_bytes()));
}

/// The events of all ranks that connect to `path`, as they happen.
pub fn listen(path: &Path) -> io::Result<Receiver<Event>> {
    let listener = UnixListener::bind(path)?;
    let (sender, events) = mpsc::channel();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let sender = sender.clone();
            thread::spawn(move || {
                let mut speaker = None;
                let lines = BufReader::new(stream).lines().map_while(Result::ok);
                for (rank, message) in lines.map_while(|line| serde_json::from_str(&line).ok()) {
                    speaker = Some(rank);
                    let _ = sender.send((rank, Some(message)));
                }
                let _ = speaker.map(|rank| sender.send((rank, None)));
            });
        }
    });
    Ok(events)
}
