use std::path::PathBuf;

use anyhow::{Result, ensure};
use rankproof_harness::{Backend, InputArray, Plan};
use rankproof_report::Stage;
use rankproof_transform::Op;
use rankproof_transform::cases::{self, Batch, Inputs};

use crate::job::{Files, Job};
use crate::npy::NpyFile;
use crate::options::{Options, one_of, shape, without_repeats};

#[derive(clap::Args)]
pub struct Transform {
    /// M·R, (L·M)·R, or the sum of Mᵀ·diag(d)·M [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = one_of::<Op>())]
    op: Vec<Op>,
    /// Generate a batch of this shape
    #[arg(long, value_name = "COUNTxROWSxCOLS", default_value = "62x222x546", value_parser = shape)]
    shape: [usize; 3],
    /// The matrices M, as one array of (count, rows, columns)
    #[arg(long, value_name = "batch.npy", conflicts_with = "shape")]
    input: Option<PathBuf>,
    /// The operator L [default: generated, and square]
    #[arg(long, value_name = "L.npy")]
    left: Option<PathBuf>,
    /// The operator R [default: generated, and square]
    #[arg(long, value_name = "R.npy")]
    right: Option<PathBuf>,
    /// The weights d, as (count, rows) [default: generated]
    #[arg(long, value_name = "d.npy")]
    weights: Option<PathBuf>,
    /// Write the result of the first backend and op, if it passed
    #[arg(long, value_name = "out.npy")]
    output: Option<PathBuf>,
    /// Let CPU threads take items too, whenever they would finish before the GPUs
    #[arg(long)]
    hybrid: bool,
    /// How many GPUs each rank drives
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=64))]
    gpus_per_rank: u8,
    #[command(flatten)]
    options: Options,
}

impl Job for Transform {
    fn options(&self) -> &Options {
        &self.options
    }

    fn plan(&self) -> Result<Plan<'static>> {
        let ops = if self.op.is_empty() { Op::ALL.into() } else { without_repeats(&self.op) };
        let batch = open(&self.input)?.map_or(Batch::Generated(self.shape), Batch::Given);
        let inputs = Inputs::new(&ops, batch, open(&self.left)?, open(&self.right)?, open(&self.weights)?)?;
        let workload = cases::Transform { hybrid: self.hybrid, ..cases::Transform::new(inputs) };
        Ok(self.options.plan().then(Stage::Together, workload))
    }

    fn files(&mut self) -> Files<'_> {
        Files {
            inputs: [&mut self.input, &mut self.left, &mut self.right, &mut self.weights]
                .into_iter()
                .flatten()
                .collect(),
            array: self.output.as_deref(),
            ..Files::default()
        }
    }

    fn check_arguments(&self) -> Result<()> {
        ensure!(self.gpus_per_rank == 1 || self.options.uses_gpu(), "--gpus-per-rank needs a GPU backend");
        ensure!(!self.hybrid || self.options.backends() != [Backend::Vendor], "--hybrid needs the backend cuda or cpu");
        Ok(())
    }

    fn gpus_per_rank(&self) -> usize {
        self.gpus_per_rank.into()
    }
}

fn open(path: &Option<PathBuf>) -> Result<Option<Box<dyn InputArray>>> {
    path.as_deref().map(|path| Ok(Box::new(NpyFile::open(path)?) as _)).transpose()
}
