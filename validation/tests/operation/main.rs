//! The command as an operator meets it: verdicts, blame, launch mistakes, and how a job ends.

mod cases;
mod endings;
mod files;
mod launching;
mod memory;
mod precompiled;
mod verdicts;

/// The smallest job that has cases.
const SMALL: &str = "sparse --generate stencil7:6 --format csr --backend cpu";
