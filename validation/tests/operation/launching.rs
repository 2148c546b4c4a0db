use rankproof_ranks::launch;
use rankproof_report::Verdict;
use rankproof_validation::{Finished, Rankproof};

use crate::SMALL;

fn with_variables(rankproof: &Rankproof, arguments: &str, variables: &[(&str, &str)]) -> Finished {
    rankproof.command(arguments).envs(variables.iter().copied()).output().unwrap().into()
}

#[test]
fn without_a_gpu_the_default_is_an_error_that_replaces_an_older_pass() {
    let rankproof = Rankproof::in_scratch();
    rankproof.run(&format!("{SMALL} --json run.json")).expect_status(0);
    let no_gpu = [("CUDA_VISIBLE_DEVICES", "")];
    let finished = with_variables(&rankproof, "run --json run.json", &no_gpu).expect_status(3);
    assert!(finished.stderr.contains("`--backend cpu`"), "{finished:?}");
    assert_eq!(rankproof.report("run.json").verdict, Verdict::Error);
    assert!(with_variables(&rankproof, "doctor", &no_gpu).expect_status(3).stdout.contains("MISSING GPU"));
}

#[test]
fn it_starts_its_ranks_in_an_empty_environment_and_in_a_prolog() {
    let rankproof = Rankproof::in_scratch();
    let arguments = format!("{SMALL} --np 2 --expect-ranks 2");
    Finished::from(rankproof.command(&arguments).env_clear().output().unwrap()).expect_status(0);
    let prolog = [
        ("SLURM_JOBID", "7"),
        ("SLURM_JOB_ID", "7"),
        ("SLURM_NTASKS", "64"),
        ("SLURM_NODELIST", "localhost"),
        ("SLURM_TASKS_PER_NODE", "1"),
    ];
    with_variables(&rankproof, &arguments, &prolog).expect_status(0);
}

#[test]
fn mistakes_get_their_status_and_their_remedy() {
    let rankproof = Rankproof::in_scratch();
    let small_with = |flags: &str| rankproof.run(&format!("{SMALL} {flags}"));
    let two_programs = |second: &std::path::Path, flags: &str| {
        let mut command = launch::command(1, Rankproof::binary());
        command
            .args(SMALL.split(' '))
            .args([":", "-n", "1"])
            .arg(second)
            .args(SMALL.split(' '))
            .args(flags.split_whitespace());
        Finished::from(command.output().unwrap())
    };
    // Copied by another process: a file that this one has open for writing cannot be run.
    let other_build = rankproof.path("rankproof");
    let mut copy = std::process::Command::new("sh");
    assert!(
        copy.args(["-c", r#"cp "$0" "$1" && echo >> "$1""#])
            .arg(Rankproof::binary())
            .arg(&other_build)
            .status()
            .unwrap()
            .success()
    );
    let mut told_of_four = launch::command(1, "env");
    told_of_four.args(["OMPI_COMM_WORLD_SIZE=4"]).arg(Rankproof::binary()).args(SMALL.split(' '));

    let endings = [
        (3, with_variables(&rankproof, SMALL, &[("SLURM_STEP_NUM_TASKS", "4")])),
        (3, told_of_four.output().unwrap().into()),
        (3, two_programs(&Rankproof::binary(), "--seed 2")),
        (3, two_programs(&other_build, "")),
        (3, small_with("--np 2 --expect-ranks 3")),
        (3, small_with("--expect-gpus 8")),
        (3, with_variables(&rankproof, SMALL, &[("RANKPROOF_MPIEXEC", "/no/mpiexec")])),
        (3, with_variables(&rankproof, SMALL, &[("RANKPROOF_MPIEXEC", "false")])),
        (2, small_with("--inject nan@1")),
        (2, small_with("--inject fire@0")),
        (2, small_with("--json no/run.json")),
        (2, small_with("--output no/y.npy")),
        (2, rankproof.run("run --backend cpu --duration 1m")),
    ];
    let first_error = |(status, finished): (i32, Finished)| {
        let stderr = finished.expect_status(status).stderr;
        format!("{status} {}\n", stderr.lines().find(|line| line.starts_with("error")).unwrap())
    };
    let filters = vec![(r"launcher of [^,]+,", "launcher of MPI,"), (r"ranks on \S+", "ranks on HOST")];
    insta::with_settings!({ filters => filters }, { insta::assert_snapshot!(endings.map(first_error).concat()) });
}

#[test]
fn help() {
    let rankproof = Rankproof::in_scratch();
    let top = rankproof.run("--help").expect_status(0).stdout;
    let commands =
        top.lines().skip_while(|&line| line != "Commands:").skip(1).map_while(|line| line.split_whitespace().next());
    // The flags that all computing commands share are shown with the first of them.
    let own_part = |command: &str| {
        let text = rankproof.run(&format!("{command} -h")).expect_status(0).stdout;
        if command == "run" { text } else { text.split("\nRunning:").next().unwrap().into() }
    };
    let pages: Vec<String> = commands.filter(|&command| command != "help").map(own_part).collect();
    insta::assert_snapshot!(format!("{top}\n{}", pages.join("\n")));
    assert!(rankproof.run("completions bash").expect_status(0).stdout.contains("--slow-margin"));
}
