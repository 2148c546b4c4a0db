//! The one [`Report`] from which every output of rankproof is rendered, and its formats.
//!
//! A report holds what a run observed, and the conclusions that `rankproof-verdict` draws from that.

mod case;
pub mod comparison;
pub mod drain_list;
mod ending;
pub mod fabric;
pub mod figures;
pub mod hardware;
pub mod html;
pub mod json;
pub mod junit;
mod number;
mod problems;
pub mod prometheus;
mod rank;
mod report;
pub mod summary;
pub mod table;
pub mod text;
mod timing;
mod verdict;

pub use case::{Backend, Case, CaseName, Check, Failure, SameBits, Speed, Stage, Status};
pub use ending::{Cause, Ending};
pub use number::Number;
pub use rank::{Gpu, Rank, like_ranks, ranks_by_host};
pub use report::{Ceiling, HostStatus, InputFile, Limit, Observation, Report, Run, SCHEMA, Suspect};
pub use timing::{Estimate, RankSeconds, Seconds, Spent, median_of_ranks};
pub use verdict::Verdict;
