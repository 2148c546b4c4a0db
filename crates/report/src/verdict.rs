use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a run found, from best to worst: the verdict of a whole is the largest of its parts'.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    /// Everything asked for ran and is right.
    Pass,
    /// Right, but slower than its peers or its baseline.
    Slow,
    /// It could not run or finish.
    Error,
    /// A GPU shows a health signal that operators drain on.
    Unhealthy,
    /// A result is wrong.
    Wrong,
}

impl Verdict {
    /// The process's exit status. 1 is left to the launcher, and 2 to bad usage.
    pub fn exit_status(self) -> u8 {
        match self {
            Self::Pass => 0,
            Self::Error => 3,
            Self::Slow => 4,
            Self::Wrong => 5,
            Self::Unhealthy => 6,
        }
    }
}
