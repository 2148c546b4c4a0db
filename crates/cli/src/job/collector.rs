//! The one place where a job's observations come together, and where the job ends.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use rankproof_harness::Event;
use rankproof_ranks::deadline::{self, POLL_INTERVAL};
use rankproof_report::{Cause, Ending, Observation, Report, Status};

use super::channel::{Channel, Message, Order, Start};
use super::contact::Contact;
use crate::outputs::Reports;
use crate::terminal::Progress;

/// After one rank's ending, how long each further one has to report its own.
const ROLL_CALL: Duration = Duration::from_secs(1);

/// What the collector's threads hear.
enum Input {
    Connected(Channel),
    Message(Channel, Message),
}

/// Hands connections to a [`Collector`].
#[derive(Clone)]
pub struct Door(Sender<Input>);

impl Door {
    pub fn admit(&self, supervisor: Channel) {
        let inputs = self.0.clone();
        let _ = inputs.send(Input::Connected(supervisor.clone()));
        thread::spawn(move || {
            supervisor
                .receive_all()
                .try_for_each(|message| inputs.send(Input::Message(supervisor.clone(), message)).ok())
        });
    }
}

pub struct Collector<'a> {
    pub report: Report,
    reports: &'a Reports,
    door: Door,
    inputs: Receiver<Input>,
    supervisors: Vec<Channel>,
    /// If our own launcher starts the supervisors: what each is told, and how its rank reaches the collector.
    pub launched: Option<(Start, Contact)>,
    started: Instant,
    /// Whether the stored report lacks something, and the time before which it is not written again.
    unsaved: (bool, Instant),
    still_computing: BTreeSet<usize>,
    is_finished: bool,
}

impl<'a> Collector<'a> {
    /// `reports` hold `report` already.
    pub fn new(report: Report, reports: &'a Reports) -> Self {
        let (sender, inputs) = mpsc::channel();
        Self {
            report,
            reports,
            door: Door(sender),
            inputs,
            supervisors: Vec::new(),
            launched: None,
            started: Instant::now(),
            unsaved: (false, Instant::now()),
            still_computing: BTreeSet::new(),
            is_finished: false,
        }
    }

    pub fn door(&self) -> Door {
        self.door.clone()
    }

    /// Returns when the ranks have finished, or when it is known why they will not. `launcher_failure` tells
    /// of a launcher that has ended.
    pub fn collect(
        &mut self,
        timeout: Duration,
        interrupted: &AtomicBool,
        mut launcher_failure: impl FnMut() -> Option<String>,
    ) {
        let mut progress = Progress::start();
        let (mut last_message, mut last_ending, mut endings) = (deadline::running_time(), Duration::ZERO, 0);
        while !self.is_finished {
            let input = self.inputs.recv_timeout(POLL_INTERVAL).ok();
            let now = deadline::running_time();
            // These come before a rank's ending, which they may have caused.
            let of_job =
                interrupted.load(Relaxed).then(|| "the run was interrupted".into()).or_else(&mut launcher_failure);
            // Supervisors keep the ranks' deadlines, and rank 0's speaks all the time. This is for when none can.
            let silence = || (now - last_message > timeout.saturating_mul(2)).then(|| "no rank answers".into());
            if let Some(message) = of_job.or_else(silence) {
                self.fail(Cause::SetUp, message);
                break;
            }
            if let Some(input) = input {
                last_message = now;
                self.hear(input, &mut progress);
            }
            if self.endings().count() > endings {
                (last_ending, endings) = (now, self.endings().count());
            }
            // A launcher may be about to kill the job, and a failure of the whole job has no roll call.
            let is_urgent = self.endings().any(|ending| ending.cause == Cause::Died || ending.rank.is_none());
            if endings > 0 && (is_urgent || endings >= self.report.ranks.len() || now - last_ending > ROLL_CALL) {
                break;
            }
            self.save();
        }
        self.excuse_slow_ranks();
        self.record(Observation::Finished);
    }

    /// Whether every rank can still end MPI.
    pub fn is_orderly(&self) -> bool {
        let is_own_word = |ending: &Ending| {
            ending.rank.is_some() && !matches!(ending.cause, Cause::Hung | Cause::Died | Cause::Waited)
        };
        self.is_finished || self.endings().filter(|ending| is_own_word(ending)).count() == self.report.ranks.len()
    }

    /// Tells every supervisor that the job is over.
    pub fn dismiss(&self, status: u8, is_orderly: bool) {
        self.supervisors.iter().for_each(|supervisor| supervisor.send(&Order::Exit { status, is_orderly }));
    }

    /// Records an ending of the whole job.
    pub fn fail(&mut self, cause: Cause, message: String) {
        self.record(Observation::Ending(Ending::of_job(cause, message)));
    }

    fn endings(&self) -> impl Iterator<Item = &Ending> {
        self.report.endings.iter().filter(|ending| ending.cause != Cause::Unfinished)
    }

    fn hear(&mut self, input: Input, progress: &mut Progress) {
        match input {
            Input::Connected(supervisor) => {
                self.launched.iter().for_each(|(start, _)| supervisor.send(&Order::Start(start.clone())));
                self.supervisors.push(supervisor);
            }
            Input::Message(_, Message::Status(status)) => progress.show(&status.stage, status.percent_done),
            Input::Message(supervisor, Message::AskForContact { several_hosts }) => {
                let door = self.door();
                let listen = || Contact::listen(several_hosts, move |channel| door.admit(channel)).ok();
                supervisor.send(&Order::Contact(self.launched.clone().map(|(_, contact)| contact).or_else(listen)));
            }
            Input::Message(_, Message::StillComputing(rank)) => drop(self.still_computing.insert(rank)),
            Input::Message(_, Message::Event(Event::Observed(Observation::Finished))) => self.is_finished = true,
            Input::Message(_, Message::Event(Event::Observed(observation))) => self.record(observation),
            Input::Message(..) => {}
        }
    }

    fn record(&mut self, observation: Observation) {
        let failures = |report: &Report| report.checked_cases().filter(|case| case.status != Status::Pass).count();
        let known = failures(&self.report);
        rankproof_verdict::record(&mut self.report, observation);
        // The job may be killed at any moment, and a failure must not be lost then.
        if failures(&self.report) > known {
            self.unsaved.1 = Instant::now();
        }
        self.report.elapsed_seconds = Some(self.started.elapsed().as_secs());
        self.unsaved.0 = true;
    }

    /// Stores the report so far. That of a large job takes long to write, so writing gets a tenth of the time.
    fn save(&mut self) {
        let start = Instant::now();
        if self.unsaved.0 && start >= self.unsaved.1 {
            rankproof_verdict::judge(&mut self.report);
            if let Err(error) = self.reports.update(&self.report) {
                self.fail(Cause::SetUp, format!("{error:#}"));
            }
            self.unsaved = (false, start + 10 * start.elapsed());
        }
    }

    /// A rank that the others waited for is not silent if it was still making progress.
    fn excuse_slow_ranks(&mut self) {
        let reported: BTreeSet<usize> = self.endings().filter_map(|ending| ending.rank).collect();
        if let Some(rank) = self.still_computing.difference(&reported).next()
            && self.endings().next().is_some_and(|first| first.cause == Cause::Waited)
        {
            self.fail(
                Cause::SetUp,
                format!("the other ranks gave up waiting while rank {rank} was still computing; raise --timeout"),
            );
        }
    }
}
