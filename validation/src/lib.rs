//! What the tests in `tests/` share: a job of several ranks, and ways to run the suite and the command.
//!
//! Tests whose names start with `gpu_` need a GPU, and `nvrtc_` NVRTC. They are ignored by default;
//! `ci/gpu` and `.ci/run` run them.

mod command;
pub mod fleet;
mod job;
mod judging;
mod kernels;
mod sensitivity;

pub use command::{Finished, Rankproof, read_npy, write_npy};
pub use job::{Job, RANK_COUNTS, on_ranks};
pub use judging::{assert_faults_are_located, assert_right_with_promised_bits, judge};
pub use kernels::assert_compile;
pub use sensitivity::assert_small_lasting_errors_are_caught;
