//! The parent of one rank. It keeps the rank's deadline, sees it die, and passes its messages on.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use rankproof_harness::{Event, machine};
use rankproof_ranks::deadline::{self, POLL_INTERVAL, Stall, Status, Timer};
use rankproof_report::{CaseName, Cause, Ending, Observation, Verdict};
use rankproof_verdict::BAD_INPUT_STATUS;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::AS_RANK;
use super::channel::{Channel, Message, Order, Start};
use super::contact::Contact;
use super::exit_cause::{self, Shortages};
use crate::terminal;

/// Where a whole job is killed, every supervisor is gone before it can report a death.
pub const DEATH_DELAY: Duration = Duration::from_millis(100);
/// How long a rank has to end MPI after an error.
const GRACE: Duration = Duration::from_secs(5);
/// A supervisor that cannot reach the collector leaves it this long to write, before it ends the job.
const HEAD_START: Duration = Duration::from_secs(2);

/// What a supervisor starts with.
pub struct Assignment<'a> {
    pub rank: usize,
    /// The program, with the rank's environment.
    pub command: Command,
    pub start: Start,
    /// Under the user's launcher, only rank 0's supervisor has this from the start.
    pub collector: Option<(Channel, Box<dyn Iterator<Item = Order> + Send>)>,
    /// Set by a signal to stop.
    pub interrupted: &'a AtomicBool,
}

/// How a supervised rank ended.
pub struct Exit {
    /// The job's status.
    pub status: u8,
    /// Whether the rank ended MPI.
    pub is_orderly: bool,
}

/// What the supervisor's threads hear. `None` means that the socket has closed.
enum Input {
    Rank(Option<Message>),
    Collector(Option<Order>),
}

struct Supervisor {
    rank: usize,
    timeout: Duration,
    inputs: Sender<Input>,
    collector: Option<Channel>,
    contact: Option<Contact>,
    /// Absent if the rank could not be started.
    process: Option<(Child, Channel)>,
    shortages_at_start: Shortages,
    held_sockets: Vec<OwnedFd>,
    status: Status,
    case: Option<CaseName>,
    /// Whether the collector has been told that this rank is done, with or without an error.
    has_reported: bool,
    /// The job's end, and the running time at which the rank is killed if it is still there.
    exit: Option<(Exit, Duration)>,
    /// The status to exit with, and the running time at which to do so, if the collector does not answer.
    give_up: Option<(u8, Duration)>,
}

/// Runs the rank, and returns when it is gone and the job is over.
pub fn supervise(Assignment { rank, command, start, collector, interrupted }: Assignment) -> Exit {
    let (inputs, heard) = mpsc::channel();
    let mut supervisor = Supervisor {
        rank,
        timeout: start.timeout,
        inputs,
        collector: None,
        contact: None,
        process: None,
        shortages_at_start: Shortages::now(),
        held_sockets: Vec::new(),
        status: Status { stage: "starting".into(), ..Status::default() },
        case: None,
        has_reported: false,
        exit: None,
        give_up: None,
    };
    collector.into_iter().for_each(|(channel, orders)| supervisor.attach(channel, orders));
    if let Err(error) = supervisor.start_rank(command, start) {
        supervisor.report(Cause::SetUp, format!("cannot start a rank: {error}"));
    }
    let exit = supervisor.follow(&heard, interrupted);
    if let Some((child, _)) = &mut supervisor.process {
        // A process that is stuck in the driver does not die, so this does not wait for it.
        let _ = child.kill();
    }
    exit
}

impl Supervisor {
    fn start_rank(&mut self, mut command: Command, start: Start) -> io::Result<()> {
        let (ours, ranks) = UnixStream::pair()?;
        // The user's standard input is left alone, and what libraries print stays off standard output.
        let child = command.arg(AS_RANK).stdin(OwnedFd::from(ranks)).stdout(Stdio::from(io::stderr())).spawn()?;
        let channel = Channel::new(ours);
        self.forward(channel.receive_all(), Input::Rank);
        channel.send(&Order::Start(start));
        self.process = Some((child, channel));
        Ok(())
    }

    fn attach(&mut self, collector: Channel, orders: impl Iterator<Item = Order> + Send + 'static) {
        self.forward(orders, Input::Collector);
        self.collector = Some(collector);
    }

    fn forward<T: 'static>(&self, messages: impl Iterator<Item = T> + Send + 'static, wrap: fn(Option<T>) -> Input) {
        let inputs = self.inputs.clone();
        thread::spawn(move || messages.map(Some).chain([None]).try_for_each(|message| inputs.send(wrap(message)).ok()));
    }

    fn follow(&mut self, heard: &Receiver<Input>, interrupted: &AtomicBool) -> Exit {
        let (mut since_progress, mut since_mpi) = (Timer::new(self.timeout), Timer::new(self.timeout));
        let mut is_gone = self.process.is_none();
        loop {
            match heard.recv_timeout(POLL_INTERVAL) {
                Ok(Input::Rank(Some(message))) => self.hear(message),
                Ok(Input::Rank(None)) => {
                    is_gone = true;
                    self.explain_death();
                }
                Ok(Input::Collector(Some(order))) => self.obey(order),
                Ok(Input::Collector(None)) if self.exit.is_none() => {
                    self.end(Verdict::Error.exit_status(), false, Duration::ZERO)
                }
                Ok(Input::Collector(None)) | Err(_) => {}
            }
            let now = deadline::running_time();
            if interrupted.load(Relaxed) {
                self.report(Cause::SetUp, "the run was interrupted".into());
            } else if let Some(stall) = since_progress.check(&self.status, now) {
                self.report_stall(&stall);
            } else if since_mpi.check(&Status { steps: self.status.mpi_calls, ..self.status.clone() }, now).is_some() {
                since_mpi = Timer::new(self.timeout);
                self.tell_collector(&Message::StillComputing(self.rank));
            }
            if let Some((status, _)) = self.give_up.filter(|&(_, latest)| self.exit.is_none() && now >= latest) {
                self.end(status, false, Duration::ZERO);
            }
            if let Some((exit, _)) = self.exit.take_if(|(_, latest)| is_gone || now >= *latest) {
                return Exit { is_orderly: exit.is_orderly && is_gone, ..exit };
            }
        }
    }

    fn hear(&mut self, message: Message) {
        match message {
            Message::Status(status) => {
                self.status = status.clone();
                if self.rank == 0 {
                    self.tell_collector(&Message::Status(status));
                }
            }
            Message::Event(Event::Entered(case)) => self.case = case,
            Message::Event(Event::Observed(Observation::Ending(ending))) => self.report(ending.cause, ending.message),
            Message::Joined(contact) => {
                self.contact = contact;
                self.held_sockets = self.process.as_ref().map(|(child, _)| sockets_of(child)).unwrap_or_default();
            }
            Message::Leaving(status) => {
                self.has_reported = true;
                self.exit.get_or_insert((Exit { status, is_orderly: true }, deadline::running_time() + self.timeout));
            }
            message => {
                self.has_reported |= matches!(message, Message::Event(Event::Observed(Observation::Finished)));
                self.tell_collector(&message);
            }
        }
    }

    fn obey(&mut self, order: Order) {
        if let Order::Exit { status, is_orderly } = order {
            self.end(status, is_orderly, if is_orderly { GRACE } else { Duration::ZERO });
        }
        self.process.iter().for_each(|(_, rank)| rank.send(&order));
    }

    fn end(&mut self, status: u8, is_orderly: bool, grace: Duration) {
        self.has_reported = true;
        self.exit = Some((Exit { status, is_orderly }, deadline::running_time() + grace));
    }

    fn explain_death(&mut self) {
        if let Some(Ok(status)) = self.process.as_mut().map(|(child, _)| child.wait())
            && !self.has_reported
        {
            thread::sleep(DEATH_DELAY);
            let (cause, message) = exit_cause::explain(status, self.shortages_at_start, Shortages::now());
            self.report(cause, message);
        }
    }

    fn report_stall(&mut self, Stall { stage, in_mpi, duration }: &Stall) {
        let seconds = duration.as_secs_f64();
        if *in_mpi {
            self.report(Cause::Waited, format!("waited {seconds:.0} s for other ranks in {stage}"));
        } else {
            self.report(Cause::Hung, format!("made no progress for {seconds:.0} s in {stage}"));
        }
    }

    /// Tells the collector why this rank cannot go on, and leaves the end of the job to it. Only the first counts.
    fn report(&mut self, cause: Cause, message: String) {
        if std::mem::replace(&mut self.has_reported, true) {
            return;
        }
        let ending = Ending::of_rank(self.rank, cause, message, self.case.clone());
        let is_heard = self.tell_collector(&Message::Event(Event::Observed(Observation::Ending(ending.clone()))));
        if !is_heard {
            thread::sleep(HEAD_START);
            terminal::print_line(&format!("error: {ending} (rank {} on {})", self.rank, machine::host_name()));
        }
        // The collector's host may be cut off before it answers.
        let patience = if is_heard { 2 * self.timeout + GRACE } else { Duration::ZERO };
        let status = if cause == Cause::BadInput { BAD_INPUT_STATUS } else { Verdict::Error.exit_status() };
        self.give_up = Some((status, deadline::running_time() + patience));
    }

    /// Says whether there is a way to the collector.
    fn tell_collector(&mut self, message: &Message) -> bool {
        if self.collector.is_none()
            && let Some(Ok(channel)) = self.contact.as_ref().map(Contact::connect)
        {
            self.attach(channel.clone(), channel.receive_all());
        }
        self.collector.as_ref().map(|collector| collector.send(message)).is_some()
    }
}

/// Copies of the child's sockets, where the kernel gives them. Slurm kills a whole step as soon as one rank's
/// connection to it closes. With these, it stays open until the rank's death is in the report.
fn sockets_of(child: &Child) -> Vec<OwnedFd> {
    let Ok(process) = pidfd_open(Pid::from_child(child), PidfdFlags::empty()) else { return Vec::new() };
    let descriptors = std::fs::read_dir(format!("/proc/{}/fd", child.id())).into_iter().flatten().flatten();
    let sockets = descriptors.filter(|entry| entry.path().metadata().is_ok_and(|file| file.file_type().is_socket()));
    let numbers = sockets.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    // The socket to this process must close when the rank dies, and the rank has it as its standard input only.
    numbers
        .filter(|&number| number != 0)
        .filter_map(|number| pidfd_getfd(&process, number, PidfdGetfdFlags::empty()).ok())
        .collect()
}
