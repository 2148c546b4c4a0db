//! Whatever happens to a rank, the job ends, says so, and leaves no process.

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rankproof_report::{Cause, HostStatus, Status, Verdict};
use rankproof_validation::{Finished, Rankproof};

use crate::SMALL;

const LONG: &str = "run --level burn --only links --backend cpu --timeout 5 --json run.json";

/// A process that runs in the scratch folder.
struct Process {
    id: String,
    /// Its first argument, which tells a rank from its supervisor.
    role: String,
    rank: Option<usize>,
}

fn processes(rankproof: &Rankproof) -> Vec<Process> {
    let folder = rankproof.path("").canonicalize().unwrap();
    let all = std::fs::read_dir("/proc").unwrap().flatten();
    let describe = |process: std::fs::DirEntry| {
        let [variables, words] =
            ["environ", "cmdline"].map(|name| std::fs::read_to_string(process.path().join(name)).unwrap_or_default());
        let rank =
            variables.split('\0').find_map(|pair| pair.strip_prefix("PMIX_RANK=").or(pair.strip_prefix("PMI_RANK=")));
        Process {
            id: process.file_name().into_string().unwrap(),
            role: words.split('\0').nth(1).unwrap_or_default().into(),
            rank: rank.map(|rank| rank.parse().unwrap()),
        }
    };
    all.filter(|process| process.path().join("cwd").read_link().is_ok_and(|cwd| cwd == folder)).map(describe).collect()
}

fn wait_until(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60), "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn signal(name: &str, rankproof: &Rankproof, is_target: impl Fn(&Process) -> bool) {
    let targets: Vec<String> = processes(rankproof).into_iter().filter(is_target).map(|process| process.id).collect();
    assert!(
        Command::new("sh").args(["-c", &format!("kill -{name} {}", targets.join(" "))]).status().unwrap().success()
    );
}

/// Returns when the job is in its long last case.
fn start(rankproof: &Rankproof, mut command: Command) -> Child {
    let job = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    wait_until("the short cases are stored", || {
        rankproof.path("run.json").exists()
            && rankproof.report("run.json").cases.iter().any(|case| case.id == "links/ranks/bandwidth")
    });
    job
}

fn start_long_job(rankproof: &Rankproof) -> Child {
    start(rankproof, rankproof.command(&format!("{LONG} --duration 2m --np 3")))
}

fn finish(job: Child) -> Finished {
    job.wait_with_output().unwrap().into()
}

/// The report says `error`, and accuses these ranks and their host. It returns the cause.
#[track_caller]
fn assert_ended(rankproof: &Rankproof, accused: &[usize]) -> String {
    let report = rankproof.report("run.json");
    let suspects: Vec<usize> = report.suspects.iter().flat_map(|suspect| suspect.ranks.clone()).collect();
    assert_eq!((report.verdict, &suspects[..]), (Verdict::Error, accused), "{:?}", report.endings);
    let host = if accused.is_empty() { HostStatus::Untested } else { HostStatus::Failed };
    assert_eq!(Vec::from_iter(report.hosts.into_values()), [host]);
    wait_until("no process is left", || processes(rankproof).is_empty());
    report.error.unwrap()
}

#[test]
fn a_hung_or_dead_rank_is_named_with_and_without_a_launcher() {
    for (fault, cause) in [("hang", "made no progress for 4 s in sparse/spmv/csr on cpu"), ("crash", "died")] {
        for (ranks, rank, is_launched) in [(1, 0, false), (3, 0, false), (3, 0, true), (3, 2, true)] {
            let rankproof = Rankproof::in_scratch();
            let arguments = format!("{SMALL} --np {ranks} --inject {fault}@{rank} --timeout 4 --json run.json");
            match is_launched {
                true => assert_ne!(rankproof.launch(ranks, &arguments).status, 0),
                false => drop(rankproof.run(&arguments).expect_status(3)),
            }
            assert_eq!(assert_ended(&rankproof, &[rank]), format!("rank {rank} {cause}"));
        }
    }
}

#[test]
fn a_stopped_rank_is_named_even_if_its_supervisor_is_stopped_too() {
    let rankproof = Rankproof::in_scratch();
    let job = start_long_job(&rankproof);
    signal("STOP", &rankproof, |process| process.rank == Some(1));
    finish(job).expect_status(3);
    assert!(assert_ended(&rankproof, &[1]).starts_with("rank 1 does not answer"));
}

#[test]
fn a_rank_whose_supervisor_is_killed_is_named() {
    let rankproof = Rankproof::in_scratch();
    let job = start(&rankproof, rankproof.launcher(3, &format!("{LONG} --duration 2m")));
    signal("KILL", &rankproof, |process| process.rank == Some(1) && process.role != "--as-rank");
    assert_ne!(finish(job).status, 0);
    assert_eq!(assert_ended(&rankproof, &[1]), "rank 1 died");
}

#[test]
fn an_interrupted_job_keeps_its_cases_and_accuses_nobody() {
    for (name, cause) in
        [("INT", "the run was interrupted"), ("TERM", "the run was interrupted"), ("KILL", "the run did not finish")]
    {
        let rankproof = Rankproof::in_scratch();
        let mut job = start_long_job(&rankproof);
        signal(name, &rankproof, |process| process.id == job.id().to_string());
        assert_eq!(job.wait().unwrap().code(), (name != "KILL").then_some(3));
        assert_eq!(assert_ended(&rankproof, &[]), cause);
        assert!(!rankproof.report("run.json").cases.is_empty());
    }
}

#[test]
fn a_killed_launcher_and_a_rank_that_aborts_accuse_nobody() {
    for (name, is_launcher) in [("KILL", true), ("TERM", true), ("ABRT", false)] {
        let rankproof = Rankproof::in_scratch();
        let job = start_long_job(&rankproof);
        signal(name, &rankproof, |process| match is_launcher {
            true => process.rank.is_none() && process.id != job.id().to_string(),
            false => process.rank == Some(1) && process.role == "--as-rank",
        });
        finish(job).expect_status(3);
        assert_ended(&rankproof, &[]);
    }
}

#[test]
fn a_suspended_job_goes_on_and_so_does_one_under_nohup() {
    let rankproof = Rankproof::in_scratch();
    let mut command = Command::new("nohup");
    command
        .arg(Rankproof::binary())
        .args(LONG.split(' '))
        .args(["--duration", "5s", "--np", "2"])
        .current_dir(rankproof.path(""));
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    let job = start(&rankproof, command);
    assert!(Command::new("bash").args(["-c", &format!("kill -HUP -- -{}", job.id())]).status().unwrap().success());
    signal("STOP", &rankproof, |_| true);
    // Longer than every deadline: twice the timeout.
    std::thread::sleep(Duration::from_secs(11));
    signal("CONT", &rankproof, |_| true);
    finish(job).expect_status(0);
}

#[test]
fn a_wrong_value_drains_its_host_though_the_job_is_then_killed() {
    let rankproof = Rankproof::in_scratch();
    let arguments =
        "reduce --grid 40x40x40 --backend cpu --repeat 3000 --inject nan@1 --json run.json --drain-list drain";
    let mut job = rankproof.launcher(2, arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("a host is listed", || std::fs::read(rankproof.path("drain")).is_ok_and(|list| !list.is_empty()));
    signal("KILL", &rankproof, |_| true);
    job.wait().unwrap();
    let report = rankproof.report("run.json");
    assert_eq!((report.cases[0].status, report.endings[0].cause), (Status::Wrong, Cause::Unfinished));
    assert!(rankproof.run("report run.json").expect_status(5).stdout.contains("hosts to drain"));
}

#[test]
fn a_job_on_one_host_opens_no_port_to_others() {
    // The sockets that listen in this network, each with its address and inode.
    let listening = || -> Vec<(String, String)> {
        let tables = ["tcp", "tcp6"]
            .map(|name| std::fs::read_to_string(format!("/proc/self/net/{name}")).unwrap_or_default())
            .concat();
        let rows = tables.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
        rows.filter(|row| row[3] == "0A").map(|row| (row[1].into(), format!("socket:[{}]", row[9]))).collect()
    };
    let may_isolate = Command::new("unshare")
        .args(["--map-root-user", "--net", "true"])
        .status()
        .is_ok_and(|status| status.success());
    for ranks in if may_isolate { 1..=2 } else { 1..=1 } {
        let rankproof = Rankproof::in_scratch();
        let mut job =
            rankproof.command(&format!("{LONG} --duration 2m --np {ranks}")).stderr(Stdio::null()).spawn().unwrap();
        wait_until("a case is stored", || {
            rankproof.path("run.json").exists() && !rankproof.report("run.json").cases.is_empty()
        });
        let descriptors =
            processes(&rankproof).into_iter().flat_map(|process| std::fs::read_dir(format!("/proc/{}/fd", process.id)));
        let open: Vec<_> =
            descriptors.flatten().flatten().flat_map(|descriptor| descriptor.path().read_link()).collect();
        let ours: Vec<_> = listening().into_iter().filter(|(_, inode)| open.iter().any(|link| link == inode)).collect();
        job.kill().and_then(|()| job.wait()).unwrap();
        assert!(!open.is_empty() && ours.is_empty(), "{ours:?} on {ranks} ranks");
    }
}
