//! The scripts in `ci/`.

use std::process::Command;

#[test]
fn a_run_that_finds_no_test_of_the_gpu_fails() {
    let folder = tempfile::tempdir().unwrap();
    let run = |filter| {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../ci/gpu");
        let output = Command::new(script).arg("run").arg(folder.path()).arg(filter).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        String::from_utf8(output.stderr).unwrap()
    };
    assert!(run("gpu_").contains("holds no tests"));
    std::fs::create_dir(folder.path().join("test")).unwrap();
    std::os::unix::fs::symlink(std::env::current_exe().unwrap(), folder.path().join("test/scripts")).unwrap();
    assert!(run("typo").contains("matches typo"));
}
