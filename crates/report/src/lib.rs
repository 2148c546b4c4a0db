//! The one [`Report`] from which every output of rankproof is rendered, and its formats.

mod case;
mod file;
pub mod json;
mod number;
mod report;
pub mod table;
mod text;
mod verdict;

pub use case::{Backend, Case, Check, Failure, SameBits, Seconds, Stage, Status};
pub use file::write_atomically;
pub use number::Number;
pub use report::{Ceiling, Gpu, Limit, Rank, Report, SCHEMA, Suspect};
pub use verdict::Verdict;
