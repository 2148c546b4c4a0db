use rankproof_ranks::launch;
use rankproof_report::{HostStatus, Verdict};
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
fn a_shell_from_srun_and_a_step_of_one_task_start_their_own_ranks() {
    let rankproof = Rankproof::in_scratch();
    let arguments = format!("{SMALL} --np 2 --expect-ranks 2");
    for step in [
        [("SLURM_STEP_NUM_TASKS", "8"), ("SLURM_PTY_PORT", "1")],
        [("SLURM_STEP_NUM_TASKS", "1"), ("SLURM_PROCID", "0")],
    ] {
        with_variables(
            &rankproof,
            &arguments,
            &[&step[..], &[("PMIX_RANK", "0"), ("PMIX_NAMESPACE", "slurm.pmix.7.0")]].concat(),
        )
        .expect_status(0);
    }
}

#[test]
fn one_rank_needs_no_launcher_and_several_put_up_with_a_long_tmpdir() {
    let rankproof = Rankproof::in_scratch();
    with_variables(&rankproof, SMALL, &[("RANKPROOF_MPIEXEC", "false")]).expect_status(0);
    let folder = rankproof.path(&"job-scratch-".repeat(9));
    std::fs::create_dir(&folder).unwrap();
    with_variables(&rankproof, &format!("{SMALL} --np 2"), &[("TMPDIR", folder.to_str().unwrap())]).expect_status(0);
}

#[test]
fn faults_of_the_set_up_leave_the_host_untested_and_show_their_message() {
    let rankproof = Rankproof::in_scratch();
    rankproof.write("launcher", "echo 'the launcher refuses' >&2; exit 1");
    let mut scripts = vec![
        (
            format!(
                "chmod +x launcher; sed -i '1i #!/bin/sh' launcher; RANKPROOF_MPIEXEC=./launcher rankproof {SMALL} --np 2"
            ),
            "the launcher refuses",
        ),
        ("ulimit -v 3000000; rankproof reduce --backend cpu --grid 700x700x700".into(), "out of host memory"),
    ];
    if rankproof_ranks::World::library().starts_with("Open MPI") {
        // Open MPI 4.1's launcher sometimes fails to unpack the ranks' help text, which has the name.
        let on = |(ranks, message)| (format!("OMPI_MCA_pml=absent rankproof {SMALL} --np {ranks}"), message);
        scripts.extend([(1, "absent"), (2, "MPI_Init")].map(on));
    }
    for (script, message) in scripts {
        let finished = rankproof.shell(&format!("{script} --json run.json")).expect_status(3);
        assert!(finished.stderr.contains(message), "{finished:?}");
        assert_eq!(
            Vec::from_iter(rankproof.report("run.json").hosts.into_values()),
            [HostStatus::Untested],
            "{script}"
        );
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn unshare_too_little_shared_memory_drains_no_host() {
    let rankproof = Rankproof::in_scratch();
    let script =
        format!("mount -t tmpfs -o size=64k small /dev/shm; rankproof {SMALL} --np 2 --timeout 10 --json run.json");
    let (status, report) = (rankproof.shell_in_namespace(&script).status, rankproof.report("run.json"));
    assert!([0, 3].contains(&status) && report.hosts_that_are(HostStatus::Failed).is_empty(), "{:?}", report.endings);
}

#[test]
fn stubs_and_old_libraries_are_named_by_doctor_and_run_and_drain_no_host() {
    let rankproof = Rankproof::in_scratch();
    rankproof.write(
        "stub.c",
        "int cuInit() { return 34; } int cuDriverGetVersion() { return 34; } int nvrtcVersion() { return -1; }
         long nvrtcGetErrorString() { return -1; }
         int cusparseGetProperty(int part, int *value) { *value = part ? 1 : 12; return 0; }",
    );
    let with_stubs =
        |command: &str| rankproof.shell(&format!("LD_LIBRARY_PATH=$PWD rankproof {command}")).expect_status(3);
    rankproof
        .shell("for name in cuda nvrtc cusparse; do cc -shared -fPIC stub.c -o lib$name.so; done")
        .expect_status(0);
    let doctor = with_stubs("doctor").stdout;
    let expected =
        ["/libcuda.so is a stub", "/libnvrtc.so is a stub", "/libcusparse.so has version 12.1.1, which is too old"];
    assert!(expected.iter().all(|problem| doctor.contains(problem)), "{doctor}");
    assert!(with_stubs("run --np 2 --json run.json").stderr.contains(expected[0]));
    assert_eq!(Vec::from_iter(rankproof.report("run.json").hosts.into_values()), [HostStatus::Untested]);
}

#[test]
fn too_few_gpus_fail_the_host() {
    let rankproof = Rankproof::in_scratch();
    rankproof.run(&format!("{SMALL} --np 2 --expect-gpus 999 --json run.json")).expect_status(3);
    let report = rankproof.report("run.json");
    assert_eq!((report.hosts_that_are(HostStatus::Failed).len(), report.suspects.len()), (1, 1));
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
        (3, small_with("--expect-gpus 999")),
        (3, with_variables(&rankproof, &format!("{SMALL} --np 2"), &[("RANKPROOF_MPIEXEC", "/no/mpiexec")])),
        (3, with_variables(&rankproof, &format!("{SMALL} --np 2"), &[("RANKPROOF_MPIEXEC", "false")])),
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
    let filters = vec![(r"launcher of [^,]+,", "launcher of MPI,"), (r"host has \d+", "host has N")];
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
