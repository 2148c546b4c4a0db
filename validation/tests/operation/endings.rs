//! Whatever happens to a rank, the job ends, says so, and leaves no process.

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rankproof_report::Verdict;
use rankproof_validation::{Finished, Rankproof};

use crate::SMALL;

/// The processes that run in the scratch folder, with the rank of each that has one.
fn processes(rankproof: &Rankproof) -> Vec<(String, Option<usize>)> {
    let folder = rankproof.path("").canonicalize().unwrap();
    let all = std::fs::read_dir("/proc").unwrap().flatten();
    let describe = |process: std::fs::DirEntry| {
        let variables = std::fs::read_to_string(process.path().join("environ")).unwrap_or_default();
        let rank =
            variables.split('\0').find_map(|pair| pair.strip_prefix("PMIX_RANK=").or(pair.strip_prefix("PMI_RANK=")));
        (process.file_name().into_string().unwrap(), rank.map(|rank| rank.parse().unwrap()))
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

fn signal(name: &str, process: &str) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{name} {process}")]).status().unwrap().success());
}

/// A burn on three ranks that has finished a case.
fn start_long_job(rankproof: &Rankproof) -> Child {
    let mut command = rankproof
        .command("run --level burn --duration 2m --only links --backend cpu --np 3 --timeout 5 --json run.json");
    let job = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    wait_until("a case is stored", || {
        rankproof.path("run.json").exists() && !rankproof.report("run.json").cases.is_empty()
    });
    job
}

/// The report says `error`, and accuses these ranks. It returns the cause.
fn assert_ended(rankproof: &Rankproof, accused: &[usize]) -> String {
    let report = rankproof.report("run.json");
    let suspects: Vec<usize> = report.suspects.iter().flat_map(|suspect| suspect.ranks.clone()).collect();
    assert_eq!((report.verdict, &suspects[..]), (Verdict::Error, accused), "{:?}", report.error);
    wait_until("no process is left", || processes(rankproof).is_empty());
    report.error.unwrap()
}

#[test]
fn a_hung_or_dead_rank_0_is_named() {
    for (fault, cause) in
        [("hang", "rank 0 made no progress for 4 s in sparse/spmv/csr on cpu"), ("crash", "rank 0 died")]
    {
        let rankproof = Rankproof::in_scratch();
        rankproof.run(&format!("{SMALL} --np 3 --inject {fault}@0 --timeout 4 --json run.json")).expect_status(3);
        assert_eq!(assert_ended(&rankproof, &[0]), cause);
    }
}

#[test]
fn under_a_launcher_a_hung_rank_names_itself_and_a_dead_one_fails_the_job() {
    let rankproof = Rankproof::in_scratch();
    let hung = rankproof.launch(3, &format!("{SMALL} --inject hang@2 --timeout 4 --json run.json"));
    assert!(
        hung.status != 0 && hung.stderr.contains("rank 2 made no progress") && !hung.stderr.contains("rank 1"),
        "{hung:?}"
    );
    assert_ended(&rankproof, &[]);
    assert_ne!(rankproof.launch(3, &format!("{SMALL} --inject crash@1 --json run.json")).status, 0);
    assert_ended(&rankproof, &[]);
}

#[test]
fn a_stopped_rank_is_named_by_its_silence() {
    let rankproof = Rankproof::in_scratch();
    let job = start_long_job(&rankproof);
    signal("STOP", &processes(&rankproof).into_iter().find(|&(_, rank)| rank == Some(1)).unwrap().0);
    Finished::from(job.wait_with_output().unwrap()).expect_status(3);
    assert!(assert_ended(&rankproof, &[1]).starts_with("rank 1 does not answer"));
}

#[test]
fn an_interrupted_job_keeps_its_cases_and_accuses_nobody() {
    for (name, cause) in
        [("INT", "the run was interrupted"), ("TERM", "the run was interrupted"), ("KILL", "the run did not finish")]
    {
        let rankproof = Rankproof::in_scratch();
        let mut job = start_long_job(&rankproof);
        signal(name, &job.id().to_string());
        assert_eq!(job.wait().unwrap().code(), (name != "KILL").then_some(3));
        assert_eq!(assert_ended(&rankproof, &[]), cause);
        assert!(!rankproof.report("run.json").cases.is_empty());
    }
}
