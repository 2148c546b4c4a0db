//! The one [`Report`] from which every output of rankproof is rendered, and its formats.

mod case;
pub mod comparison;
mod file;
pub mod html;
pub mod json;
pub mod junit;
mod merge;
mod number;
pub mod peers;
pub mod prometheus;
mod report;
pub mod table;
mod text;
mod timing;
mod verdict;

pub use case::{Backend, Case, Check, Failure, SameBits, Stage, Status};
pub use file::write_atomically;
pub use merge::merge;
pub use number::Number;
pub use report::{Ceiling, Gpu, HostStatus, Limit, Rank, Report, SCHEMA, Suspect};
pub use timing::{Estimate, Seconds, Spent};
pub use verdict::Verdict;
