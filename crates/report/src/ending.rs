use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::CaseName;

/// One sign of why a run did not get to its end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Ending {
    /// The rank that it was seen on. Absent if it concerns the whole job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank: Option<usize>,
    /// Its kind.
    pub cause: Cause,
    /// What happened, without the rank's number.
    pub message: String,
    /// The case that the rank was in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub case: Option<CaseName>,
    /// In a merged report, the place of its run in `runs`.
    #[serde(default)]
    pub run: usize,
}

/// The kinds of [`Ending`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    /// The command or its input cannot be used or judged.
    BadInput,
    /// A library, the launch, a memory limit, a full disk, a signal from outside, or a bug of ours.
    SetUp,
    /// A hardware error from CUDA, NVIDIA devices without a working driver, or too few GPUs.
    Hardware,
    /// The rank made no progress, and was not waiting for others.
    Hung,
    /// The rank was killed or crashed, and no set-up fault explains it.
    Died,
    /// The rank waited in vain for other ranks.
    Waited,
    /// The rank stopped because it heard of another rank's error.
    OtherRankFailed,
    /// The run was still going when this was written.
    Unfinished,
}

impl Ending {
    /// One that concerns the whole job.
    pub fn of_job(cause: Cause, message: impl Into<String>) -> Self {
        Self { rank: None, cause, message: message.into(), case: None, run: 0 }
    }

    /// One that was seen on `rank`.
    pub fn of_rank(rank: usize, cause: Cause, message: impl Into<String>, case: Option<CaseName>) -> Self {
        Self { rank: Some(rank), case, ..Self::of_job(cause, message) }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match (self.rank, self.cause) {
            (Some(rank), Cause::Hung | Cause::Died | Cause::Waited) => {
                write!(formatter, "rank {rank} {}", self.message)
            }
            _ => formatter.write_str(&self.message),
        }
    }
}
