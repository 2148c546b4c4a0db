//! Runs a [`Workload`]'s cases, checks them against their references, times them, and blames the
//! rank or link where a wrong result began.
//!
//! A workload hands each [`Case`] to a [`Judge`], with a way to set up a [`Trial`] of it. The
//! [`Suite`] is the judge that fills a report; the `bench` feature adds one that feeds criterion.

#[cfg(feature = "bench")]
pub mod bench;
mod blame;
mod case;
mod ceiling;
mod dgemm;
mod entry;
mod evidence;
mod examination;
mod fault;
mod input;
pub mod machine;
pub mod probes;
mod reference_sum;
mod selftest;
mod suite;
mod workload;

pub use case::{Case, Operands, Remarks, Trial, Unsupported, Work};
pub use evidence::Evidence;
pub use fault::{Fault, FaultKind, Injection};
pub use input::{BadInput, InputArray};
pub use rankproof_report::{Backend, Limit, SameBits};
pub use reference_sum::ReferenceSum;
pub use suite::{Settings, Suite};
pub use workload::{Judge, Output, SetUp, Site, Size, Turn, Workload, Workloads};
