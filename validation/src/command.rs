use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use npyz::WriterBuilder;
use rankproof_ranks::launch;
use rankproof_report::Report;
use tempfile::TempDir;

const BINARY: &str = "rankproof-under-test";

/// The command, with a scratch folder to run in.
pub struct Rankproof {
    folder: TempDir,
}

/// How a command ended.
#[derive(Debug)]
pub struct Finished {
    /// Its exit status.
    pub status: i32,
    /// What it printed.
    pub stdout: String,
    /// Its errors.
    pub stderr: String,
    /// The other lines of its standard error.
    pub progress: String,
}

impl From<Output> for Finished {
    fn from(output: Output) -> Self {
        let text = |bytes: Vec<u8>| String::from_utf8(bytes).unwrap();
        let log = text(output.stderr);
        let (progress, stderr) =
            log.split_inclusive('\n').partition(|line| line.starts_with('[') && line.contains(" s] "));
        Self { status: output.status.code().unwrap_or(-1), stdout: text(output.stdout), stderr, progress }
    }
}

impl Finished {
    /// The lines of its errors, without what a launcher adds to them.
    pub fn own_errors(&self) -> String {
        self.stderr.split_inclusive('\n').filter(|line| line.starts_with("error")).collect()
    }

    /// Panics, showing all output, unless the status is this.
    #[track_caller]
    pub fn expect_status(self, status: i32) -> Self {
        assert_eq!(self.status, status, "\n{}\n{}", self.stdout, self.stderr);
        self
    }
}

impl Rankproof {
    /// In an empty folder.
    pub fn in_scratch() -> Self {
        Self { folder: tempfile::tempdir().unwrap() }
    }

    /// Cargo and `ci/gpu` both put the program in a folder above the test.
    pub fn binary() -> PathBuf {
        let test = std::env::current_exe().unwrap();
        test.ancestors().map(|folder| folder.join(BINARY)).find(|path| path.is_file()).expect("the program is built")
    }

    /// A file in the scratch folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Makes a file there.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    /// The JSON report in that file.
    pub fn report(&self, name: &str) -> Report {
        serde_json::from_slice(&fs::read(self.path(name)).unwrap()).unwrap()
    }

    /// The command with these arguments, written as for a shell.
    pub fn command(&self, arguments: &str) -> Command {
        self.with_arguments(Command::new(Self::binary()), arguments)
    }

    /// Runs it by itself.
    pub fn run(&self, arguments: &str) -> Finished {
        self.command(arguments).output().unwrap().into()
    }

    /// Runs it under the MPI launcher.
    pub fn launch(&self, ranks: usize, arguments: &str) -> Finished {
        self.launcher(ranks, arguments).output().unwrap().into()
    }

    /// The MPI launcher's command for it.
    pub fn launcher(&self, ranks: usize, arguments: &str) -> Command {
        self.with_arguments(launch::command(ranks, Self::binary()), arguments)
    }

    /// Runs a bash script in which `rankproof` is the command. It ends at the first failure.
    pub fn shell(&self, script: &str) -> Finished {
        self.run_script(Command::new("bash"), script)
    }

    /// The same, as root of new user and mount namespaces.
    pub fn shell_in_namespace(&self, script: &str) -> Finished {
        let mut unshare = Command::new("unshare");
        unshare.args(["--map-root-user", "--mount", "bash"]);
        self.run_script(unshare, script)
    }

    fn run_script(&self, mut bash: Command, script: &str) -> Finished {
        bash.args(["-ec", &format!("rankproof() {{ \"$0\" \"$@\"; }}\n{script}")]).arg(Self::binary());
        self.with_arguments(bash, "").output().unwrap().into()
    }

    fn with_arguments(&self, mut command: Command, arguments: &str) -> Command {
        command
            .args(shell_words::split(arguments).unwrap())
            .current_dir(self.folder.path())
            .env_remove("RANKPROOF_BACKEND");
        command
    }
}

/// Saves doubles in C order.
pub fn write_npy(path: &Path, shape: &[u64], values: &[f64]) {
    let file = fs::File::create(path).unwrap();
    let mut writer = npyz::WriteOptions::<f64>::new().default_dtype().shape(shape).writer(file).begin_nd().unwrap();
    writer.extend(values.iter().copied()).unwrap();
    writer.finish().unwrap();
}

/// The shape and the doubles of a file.
pub fn read_npy(path: &Path) -> (Vec<u64>, Vec<f64>) {
    let file = npyz::NpyFile::new(fs::File::open(path).unwrap()).unwrap();
    (file.shape().to_vec(), file.into_vec().unwrap())
}
