//! No command loses a file, ignores an argument, or disturbs a stream of the user's.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use rankproof_report::{Verdict, json};
use rankproof_validation::{Rankproof, read_npy, write_npy};

use crate::SMALL;

const MATRIX: &str = "%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 1\n2 2 3\n";

fn contents(rankproof: &Rankproof) -> Vec<(std::path::PathBuf, Vec<u8>)> {
    let files = fs::read_dir(rankproof.path("")).unwrap().map(|file| file.unwrap().path());
    let mut files: Vec<_> = files.map(|path| (path.clone(), fs::read(path).unwrap_or_default())).collect();
    files.sort();
    files
}

#[test]
fn what_would_lose_a_file_or_ignore_an_argument_is_refused_before_anything_is_written() {
    let rankproof = Rankproof::in_scratch();
    rankproof.write("A.mtx", MATRIX);
    rankproof.write("package.json", r#"{"name": "x"}"#);
    write_npy(&rankproof.path("x.npy"), &[2], &[1.0, 2.0]);
    symlink("x.npy", rankproof.path("link.npy")).unwrap();
    symlink("new", rankproof.path("to-new")).unwrap();
    rankproof.run(&format!("{SMALL} --inject nan@0 --json node1.json")).expect_status(5);
    rankproof.run(&format!("{SMALL} --json node2.json")).expect_status(0);
    let before = contents(&rankproof);
    let commands = [
        "sparse --backend cpu --json A.mtx",
        "sparse --backend cpu A.mtx --json ./A.mtx",
        "sparse --backend cpu A.mtx --x x.npy --output link.npy",
        "sparse --backend cpu --json new --html to-new",
        "sparse --backend cpu --json - --junit -",
        "sparse --backend cpu --json package.json",
        "sparse --backend cpu --output node1.json",
        "reduce --backend cpu --csv x.npy",
        "reduce --backend cpu --csv node1.json",
        "report --html node1.json node2.json",
        "report --json node1.json node2.json",
        "report --drain-list node1.json node2.json",
        "report node1.json node2.json --json node2.json",
        "compare --markdown node1.json node2.json node2.json",
        "reduce --backend cpu x.npy",
        "reduce --backend cpu --input x.npy y.npy --csv t.csv",
        "reduce --backend cpu label",
        "transform --backend cpu --gpus-per-rank 2",
        "transform --backend vendor --hybrid",
        "links --backend cpu --transport device",
        "selftest --backend cpu --repeat 3",
        "run --backend vendor --only reduce",
        "run --backend cpu --case no/such",
    ];
    let refusal = |command| format!("{command}\n  {}", rankproof.run(command).expect_status(2).stderr);
    insta::assert_snapshot!(commands.map(refusal).concat());
    assert_ne!(rankproof.launch(2, "sparse --backend cpu --json A.mtx").expect_status(2).stderr.find("A.mtx"), None);
    assert!(contents(&rankproof) == before);
}

#[test]
fn every_output_replaces_an_older_one_of_its_kind() {
    let rankproof = Rankproof::in_scratch();
    let flags = "--json a --html b --junit c --prometheus d --drain-list e";
    for status in [5, 5, 0, 0] {
        let fault = if status == 5 { "--inject nan@0" } else { "" };
        rankproof.run(&format!("{SMALL} {fault} {flags} --output f")).expect_status(status);
        assert_eq!(fs::read(rankproof.path("e")).unwrap().is_empty(), status == 0);
        rankproof.run("report a a --json merged").expect_status(status);
        rankproof.run("compare a a --markdown g").expect_status(status);
    }
}

#[test]
fn a_stream_gets_the_last_report_once_and_nothing_else() {
    let rankproof = Rankproof::in_scratch();
    symlink("/proc/self/fd/1", rankproof.path("stdout")).unwrap();
    for (ranks, output) in
        [(1, "- >>log"), (2, "stdout >>log"), (1, "/dev/fd/3 3>>log"), (2, "/dev/fd/2 2>>log"), (1, "log >>log")]
    {
        rankproof.write("log", "precious\n");
        rankproof.shell(&format!("rankproof {SMALL} --np {ranks} --json {output}")).expect_status(0);
        let log = fs::read_to_string(rankproof.path("log")).unwrap();
        assert_eq!(json::read(log.strip_prefix("precious\n").unwrap()).unwrap().verdict, Verdict::Pass, "{output}");
    }
    assert!(rankproof.path("stdout").is_symlink() && !rankproof.path("-").exists());
    assert_eq!(
        json::read(&rankproof.launch(2, &format!("{SMALL} --json -")).expect_status(0).stdout).unwrap().ranks.len(),
        2
    );
}

#[test]
fn pipes_reach_several_ranks_in_both_directions() {
    let rankproof = Rankproof::in_scratch();
    rankproof.write("A.mtx", MATRIX);
    write_npy(&rankproof.path("x.npy"), &[2], &[1.0, 2.0]);
    rankproof
        .shell("cat A.mtx | rankproof sparse - --x <(cat x.npy) --backend cpu --np 2 --output - | cat >y.npy")
        .expect_status(0);
    assert_eq!(read_npy(&rankproof.path("y.npy")), (vec![2], vec![1.0, 6.0]));
}

#[test]
fn a_file_keeps_its_links_and_its_mode() {
    let rankproof = Rankproof::in_scratch();
    fs::create_dir(rankproof.path("d")).unwrap();
    symlink("d/run.json", rankproof.path("link.json")).unwrap();
    rankproof.run(&format!("{SMALL} --json link.json")).expect_status(0);
    fs::set_permissions(rankproof.path("d/run.json"), PermissionsExt::from_mode(0o664)).unwrap();
    rankproof.shell(&format!("umask 077; rankproof {SMALL} --json link.json")).expect_status(0);
    assert_eq!(rankproof.path("d/run.json").metadata().unwrap().permissions().mode() & 0o777, 0o664);

    fs::hard_link(rankproof.path("d/run.json"), rankproof.path("twin.json")).unwrap();
    rankproof.run(&format!("{SMALL} --inject nan@0 --json link.json")).expect_status(5);
    assert!(rankproof.path("link.json").is_symlink() && rankproof.report("twin.json").verdict == Verdict::Wrong);
}

#[test]
fn standard_input_is_left_alone_and_text_stays_text() {
    let rankproof = Rankproof::in_scratch();
    let labels = rankproof.shell(&format!(
        r#"printf '%s\n' : -x '--mca a b' | while read -r label; do rankproof {SMALL} --np 2 --label="$label" | head -n 1; done"#
    ));
    assert_eq!(labels.expect_status(0).stdout, ":\n-x\n--mca a b\n");
    for arguments in
        ["sparse --backend cpu no\u{1b}[2Jsuch.mtx", "report no\u{1b}[2Jsuch.json", "run --level \u{1b}]0;x\u{7}"]
    {
        let mut command = rankproof.command(arguments);
        let stderr = command.env("CLICOLOR_FORCE", "1").output().unwrap().stderr;
        assert!(!stderr.is_empty() && !stderr.contains(&0x1b), "{arguments}");
    }
}

#[test]
fn an_unwritable_stream_is_no_panic() {
    let rankproof = Rankproof::in_scratch();
    rankproof.shell("rankproof completions bash >/dev/full").expect_status(2);
    rankproof.shell("rankproof report absent.json 2>/dev/full").expect_status(2);
    rankproof.shell(&format!("rankproof {SMALL} >/dev/full 2>&1")).expect_status(0);
    rankproof.shell(&format!("rankproof {SMALL} --json run.json --html - >/dev/full")).expect_status(3);
    assert_eq!(rankproof.report("run.json").verdict, Verdict::Error);
}

#[test]
#[ignore = "needs user namespaces"]
fn unshare_a_mounted_file_is_written_in_place() {
    let rankproof = Rankproof::in_scratch();
    let script = format!(
        "touch outside.json inside.json; mount --bind outside.json inside.json; rankproof {SMALL} --json inside.json"
    );
    rankproof.shell_in_namespace(&script).expect_status(0);
    assert_eq!(rankproof.report("outside.json").verdict, Verdict::Pass);
}

#[test]
#[ignore = "needs user namespaces"]
fn unshare_a_full_disk_leaves_no_older_pass_and_no_half_row() {
    let rankproof = Rankproof::in_scratch();
    let script = format!(
        "mkdir disk; mount -t tmpfs -o size=16k full disk
         rankproof reduce --grid 2x2x2 --backend cpu --case reduce/all --repeat 1 --json disk/run.json
         head -c 4000 /dev/zero | tr '\\0' '\\n' >disk/times.csv
         cat /dev/zero >disk/filler || true
         rankproof reduce --grid 2x2x2 --backend cpu --csv disk/times.csv || echo $? >statuses
         rankproof {SMALL} --json disk/run.json || echo $? >>statuses
         cp disk/* ."
    );
    rankproof.shell_in_namespace(&script).expect_status(0);
    let text = |name| fs::read_to_string(rankproof.path(name)).unwrap();
    assert_eq!((text("statuses").as_str(), text("times.csv").len()), ("3\n3\n", 4000));
    assert!(!text("run.json").contains(r#""verdict":"pass""#));
}
