//! Starts a job or joins one, and writes its outputs when it is over.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rankproof_gpu::Device;
use rankproof_harness::machine;
use rankproof_ranks::launch;
use rankproof_report::{Cause, InputFile, Report, Verdict};
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::channel::{Channel, Order, Start};
use super::collector::Collector;
use super::contact::Contact;
use super::supervisor::{Assignment, supervise};
use super::workspace::Workspace;
use super::{AS_SUPERVISOR, Job, input_files, rank};
use crate::outputs::{self, Destination, Kind, Reports, Request};
use crate::terminal;

/// How long the launcher has to clean up once the job is over.
const GRACE: Duration = Duration::from_secs(10);

/// The job's exit status. An error means that nothing ran.
pub fn run(mut job: Box<dyn Job>, arguments: Vec<OsString>) -> Result<u8> {
    let mut start = Start { arguments, stand_ins: Default::default(), refusal: None, timeout: job.options().timeout };
    let (own_rank, mut workspace) = (launch::launcher_rank(), Workspace::default());
    if job.only_lists() {
        return if own_rank.unwrap_or(0) == 0 { list(&*job) } else { Ok(0) };
    }
    if let Some(rank @ 1..) = own_rank {
        return Ok(supervise_for_launcher(rank, start, None, &catch_signals()));
    }
    let blank =
        job.options().blank_report(own_rank.map_or(job.options().np.map(usize::from), |_| launch::launcher_size()));
    let outputs = match open_files(&mut *job, &blank, &mut workspace) {
        Err(refusal) if own_rank.is_some() => {
            start.refusal = Some(format!("{refusal:#}"));
            Outputs::default()
        }
        outputs => outputs?,
    };
    start.stand_ins = workspace.stand_ins.clone();

    let (interrupted, mut collector) = (catch_signals(), Collector::new(blank, &outputs.reports));
    if own_rank.is_some() {
        return join_launchers_job(&*job, start, collector, &outputs, &interrupted);
    }
    if let Err(error) = run_own_job(&*job, start, &mut collector, &mut workspace, &interrupted) {
        collector.fail(Cause::SetUp, format!("{error:#}"));
    }
    Ok(outputs.finish(&*job, collector.report, true))
}

fn list(job: &dyn Job) -> Result<u8> {
    job.options().check().and_then(|()| job.check_arguments())?;
    let mut plan = job.plan()?;
    rank::select_cases(&mut plan, job.options())?;
    let line = |name: rankproof_report::CaseName| format!("{}\t{}\n", name.selectors()[2], name.backend);
    io::stdout().write_all(plan.names().map(line).collect::<String>().as_bytes()).context("cannot write the list")?;
    Ok(0)
}

/// Everything that the collector writes.
#[derive(Default)]
struct Outputs {
    reports: Reports,
    csv: Option<Destination>,
    /// If `--output` is a stream: that, and the file that rank 0 writes in its place.
    array: Option<(Destination, PathBuf)>,
    /// For a stored report. They are read while the ranks compute.
    input_files: Option<mpsc::Receiver<io::Result<InputFile>>>,
}

/// Checks the arguments and every file, and replaces the reports, so that an older pass cannot outlive a crash.
fn open_files(job: &mut dyn Job, blank: &Report, workspace: &mut Workspace) -> Result<Outputs> {
    job.options().check().and_then(|()| job.check_arguments())?;
    let report_flags = job.options().outputs.clone();
    let files = job.files();
    let array = files.array.map(|path| Request { flag: "--output", path, kind: Kind::Array });
    let csv = files.csv.map(|path| Request { flag: "--csv", path, kind: Kind::Csv });
    let inputs: Vec<&Path> = files.inputs.iter().map(|path| path.as_path()).collect();
    let mut destinations = outputs::claim(report_flags.requests().chain(array).chain(csv), &inputs)?;
    let mut take = |kind| destinations.extract_if(.., |destination| destination.kind == kind).next();
    let (array, csv) = (take(Kind::Array), take(Kind::Csv));
    let reports = Reports(destinations);
    reports.begin(blank)?;
    array.iter().chain(&csv).try_for_each(Destination::check_writable)?;

    for stream in inputs.iter().filter(|input| outputs::is_stream(input)) {
        let is_one_rank = launch::launcher_rank().is_none() || launch::launcher_size() == Some(1);
        ensure!(is_one_rank, "{} is a pipe, which the ranks of a launcher cannot share; name a file", stream.display());
        workspace.copy_input(stream)?;
    }
    let is_stored = reports.0.iter().any(|report| report.kind == Kind::Json);
    let input_files = (is_stored && !files.are_reports).then(|| {
        let paths: Vec<PathBuf> = inputs.iter().map(|path| workspace.stand_ins.input(path)).collect();
        let (sender, described) = mpsc::channel();
        thread::spawn(move || paths.iter().try_for_each(|path| sender.send(input_files::describe(path)).ok()));
        described
    });
    let with_stand_in = |array: Destination| workspace.stand_in_for_array().map(|file| (array, file));
    Ok(Outputs {
        reports,
        csv,
        input_files,
        array: array.filter(Destination::is_stream).map(with_stand_in).transpose()?,
    })
}

impl Outputs {
    /// Judges and writes the report of a job that is over, and gives the exit status.
    fn finish(&self, job: &dyn Job, mut report: Report, may_launch: bool) -> u8 {
        rankproof_verdict::record(&mut report, rankproof_report::Observation::Finished);
        if report.endings.is_empty()
            && let Err(error) = job.finish(&mut report, may_launch).and_then(|()| self.write_results(job, &mut report))
        {
            report.endings.push(rankproof_report::Ending::of_job(Cause::SetUp, format!("{error:#}")));
        }
        terminal::conclude(&mut report, &self.reports, job.is_verbose())
    }

    fn write_results(&self, job: &dyn Job, report: &mut Report) -> Result<()> {
        report.input_files =
            self.input_files.iter().flatten().collect::<io::Result<_>>().context("cannot digest an input")?;
        // A result that is wrong was not written.
        if let Some((stream, Ok(mut array))) = self.array.as_ref().map(|(stream, file)| (stream, File::open(file))) {
            stream.replace(|to| io::copy(&mut array, to).map(drop))?;
        }
        self.csv.iter().try_for_each(|csv| csv.append(&job.csv_rows(report)?))
    }
}

/// Under the user's launcher, which kills the job at the first exit with an error. So everything is written
/// before any rank is dismissed.
fn join_launchers_job(
    job: &dyn Job,
    start: Start,
    mut collector: Collector,
    outputs: &Outputs,
    interrupted: &AtomicBool,
) -> Result<u8> {
    let (ours, supervisors) = Channel::pair()?;
    collector.door().admit(ours);
    let timeout = start.timeout;
    thread::scope(|scope| {
        scope.spawn(|| supervise_for_launcher(0, start, Some(supervisors), interrupted));
        collector.collect(timeout, interrupted, || None);
        let status = outputs.finish(job, collector.report.clone(), false);
        collector.dismiss(status, collector.is_orderly());
        Ok(status)
    })
}

fn supervise_for_launcher(rank: usize, start: Start, collector: Option<Channel>, interrupted: &AtomicBool) -> u8 {
    let mut command = Command::new(own_program());
    launch::provide_home(&mut command);
    let collector = collector.map(|channel| (channel.clone(), Box::new(channel.receive_all()) as _));
    let exit = supervise(Assignment { rank, command, start, collector, interrupted });
    if !exit.is_orderly {
        launch::limit_launchers_life();
    }
    exit.status
}

/// Starts the ranks on this host, and returns when they are gone.
fn run_own_job(
    job: &dyn Job,
    start: Start,
    collector: &mut Collector,
    workspace: &mut Workspace,
    interrupted: &AtomicBool,
) -> Result<()> {
    if let Some(tasks @ 2..) = launch::launcher_size() {
        bail!(
            "srun started {tasks} tasks without MPI support, so each would test alone; \
             add `--mpi=pmix` or `--mpi=pmi2` (`srun --mpi=list` shows which there are), or use mpirun"
        );
    }
    let (ranks, timeout) = (rank_count(job), start.timeout);
    collector.report.command = job.options().command_line(Some(ranks));
    collector.report.ranks = vec![machine::bare_rank(0); ranks];
    collector.report.ranks.iter_mut().enumerate().for_each(|(number, rank)| rank.rank = number);
    if ranks == 1 {
        let (ours, theirs) = Channel::pair()?;
        collector.door().admit(ours);
        let (command, orders) = (launch::singleton(own_program()), Box::new(theirs.receive_all()));
        thread::scope(|scope| {
            scope.spawn(|| {
                supervise(Assignment { rank: 0, command, start, collector: Some((theirs, orders)), interrupted })
            });
            collector.collect(timeout, interrupted, || None);
            collector.dismiss(0, collector.is_orderly());
        });
        return Ok(());
    }
    let (folder, door) = (workspace.folder()?, collector.door());
    Contact::listen_in(folder, move |channel| door.admit(channel))
        .context("cannot listen for the ranks; set TMPDIR")?;
    collector.launched = Some((start, Contact::Folder(folder.into())));
    let mut launcher = start_launcher(ranks, folder)?;
    let failure = || Some(format!("the MPI launcher failed ({})", launcher.try_wait().ok()??));
    collector.collect(timeout, interrupted, failure);
    // A launcher that is told to stop does not complain of ranks that never ended MPI.
    if !collector.is_orderly() && is_running(&mut launcher) {
        let _ = kill_process(Pid::from_child(&launcher), Signal::TERM);
    }
    collector.dismiss(0, collector.is_orderly());
    let dismissed = Instant::now();
    while is_running(&mut launcher) && dismissed.elapsed() < GRACE {
        thread::sleep(Duration::from_millis(1));
    }
    let _ = launcher.kill().and_then(|()| launcher.wait());
    Ok(())
}

fn is_running(process: &mut Child) -> bool {
    process.try_wait().is_ok_and(|status| status.is_none())
}

fn start_launcher(ranks: usize, folder: &Path) -> Result<Child> {
    let program = std::env::current_exe()?;
    let command = || {
        let mut command = launch::command(ranks, &program);
        command.arg(AS_SUPERVISOR).arg(folder).stdin(Stdio::null()).stdout(io::stderr());
        // A launcher stops at a hang-up even under nohup, so it must not get the one for our process group.
        if is_ignored(SIGHUP) {
            command.process_group(0);
        }
        command
    };
    launch::spawn_without_network(command).with_context(|| {
        format!("cannot start {}; install MPI, or name its launcher in RANKPROOF_MPIEXEC", launch::launcher().display())
    })
}

/// The collector sets the job's status, to which the launcher's would only add noise.
pub fn as_launched_supervisor(folder: &Path) -> u8 {
    let join = || {
        let channel =
            Contact::Folder(folder.into()).connect().context("cannot reach the process that started the job")?;
        let mut orders = channel.receive_all();
        let Some(Order::Start(start)) = orders.next() else { return anyhow::Ok(0) };
        let rank = launch::launcher_rank().context("the launcher gave no rank; check RANKPROOF_MPIEXEC")?;
        let (command, collector) = (Command::new(own_program()), Some((channel, Box::new(orders) as _)));
        supervise(Assignment { rank, command, start, collector, interrupted: &catch_signals() });
        Ok(0)
    };
    join().inspect_err(terminal::print_error).unwrap_or(Verdict::Error.exit_status())
}

fn own_program() -> PathBuf {
    std::env::current_exe().unwrap_or_else(|_| "/proc/self/exe".into())
}

fn rank_count(job: &dyn Job) -> usize {
    let options = job.options();
    if options.np.is_some() || !options.uses_gpu() {
        return options.np.map_or(job.least_ranks(), usize::from);
    }
    // Where there is no GPU, or the driver hangs, one rank starts and reports that.
    let (sender, count) = mpsc::channel();
    thread::spawn(move || sender.send(Device::count().ok()));
    let gpus = count.recv_timeout(options.timeout).ok().flatten();
    gpus.map_or(1, |gpus| gpus.div_ceil(job.gpus_per_rank()).max(job.least_ranks()))
}

/// A flag that a signal to stop sets. A second Ctrl-C ends this process, and under nohup a hang-up is ignored.
pub fn catch_signals() -> Arc<AtomicBool> {
    let (interrupted, interrupted_by_user) = (Arc::<AtomicBool>::default(), Arc::<AtomicBool>::default());
    for signal in [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&signal| signal != SIGHUP || !is_ignored(signal)) {
        signal_hook::flag::register(signal, interrupted.clone()).expect("these signals can be caught");
    }
    signal_hook::flag::register_conditional_default(SIGINT, interrupted_by_user.clone())
        .and_then(|_| signal_hook::flag::register(SIGINT, interrupted_by_user))
        .expect("this signal can be caught");
    interrupted
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: an all-zero action is valid, and without a new one the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}
