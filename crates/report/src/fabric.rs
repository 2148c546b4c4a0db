//! What the tests between ranks observe. Nothing here is a verdict.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The observations of one such test.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Fabric {
    /// Transfers between pairs of ranks.
    Pairs(Vec<PairTest>),
    /// One of NCCL's collectives: on all ranks, and after a failure on fewer and fewer.
    Collectives(Vec<CollectiveTest>),
    /// The hosts' InfiniBand ports.
    Ports(Vec<Port>),
}

/// Transfers between two ranks. Each pair of values is from the first to the second, and then back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PairTest {
    /// The two ranks.
    pub ranks: [usize; 2],
    /// What the data went through.
    pub medium: Medium,
    /// The best of the repeats. It is 0 where one GPU has no peer access to the other.
    pub bytes_per_second: [f64; 2],
    /// The shortest time of an exchange of one value, where that is measured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub latency_seconds: Option<f64>,
    /// Whether any repeat arrived changed.
    pub damaged: [bool; 2],
    /// Why it was measured.
    pub purpose: Purpose,
}

/// What the data of a [`PairTest`] went through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Medium {
    /// MPI, from and to host memory.
    HostMemory,
    /// MPI, from and to GPU memory.
    DeviceMemory,
    /// A direct copy from GPU to GPU.
    PeerAccess,
    /// NCCL, by the path that it chooses.
    Nccl,
}

/// Why a pair was measured. In a retest, each host has one pair at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Purpose {
    /// It belongs to the first rounds, in which all ranks are busy at once.
    Survey,
    /// Its first rank is in doubt, and its second was found good.
    Retest,
    /// It was found good, and shows what the retests should reach.
    Control,
}

/// The rate of one direction between two ranks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Link {
    /// The sender and the receiver.
    pub ranks: [usize; 2],
    /// As measured while all ranks were busy.
    pub bytes_per_second: f64,
}

/// One collective on some ranks, in each size and type until one fails.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CollectiveTest {
    /// The ranks, in rising order.
    pub ranks: Vec<usize>,
    /// The sizes and types that were right.
    pub rates: Vec<CollectiveRate>,
    /// The one that was not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<CollectiveFailure>,
}

/// The speed of a collective.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CollectiveRate {
    /// The type of the elements.
    pub element: String,
    /// The size of a rank's larger buffer.
    pub bytes: u64,
    /// The median over the repeats of the slowest rank's time.
    pub seconds: f64,
    /// The bus bandwidth, as nccl-tests defines it.
    pub bus_bytes_per_second: f64,
}

/// How a collective failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CollectiveFailure {
    /// Whether it did not end. Otherwise, its result was wrong.
    pub hung: bool,
    /// The size and type, and what was seen.
    pub detail: String,
}

/// One InfiniBand or RoCE port.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Port {
    /// The first rank of its host.
    pub rank: usize,
    /// The adapter and the port's number, such as `mlx5_0/1`.
    pub name: String,
    /// At the start of the run.
    pub before: PortReading,
    /// After the tests of the links.
    pub after: PortReading,
}

/// What sysfs says of a port. One that is gone is not active, and has nothing else.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PortReading {
    /// Whether its state is `ACTIVE`.
    pub active: bool,
    /// Its rate.
    pub gigabits_per_second: f64,
    /// Its counters of errors, by their names in sysfs.
    pub errors: BTreeMap<String, u64>,
}

impl Fabric {
    /// The same, with each rank's number raised by `first_rank`.
    pub fn renumbered(mut self, first_rank: usize) -> Self {
        let ranks: Vec<&mut usize> = match &mut self {
            Self::Pairs(tests) => tests.iter_mut().flat_map(|test| &mut test.ranks).collect(),
            Self::Collectives(tests) => tests.iter_mut().flat_map(|test| &mut test.ranks).collect(),
            Self::Ports(ports) => ports.iter_mut().map(|port| &mut port.rank).collect(),
        };
        ranks.into_iter().for_each(|rank| *rank += first_rank);
        self
    }

    /// Adds the observations of the same test in another run.
    pub fn append(&mut self, other: Self) {
        match (self, other) {
            (Self::Pairs(tests), Self::Pairs(more)) => tests.extend(more),
            (Self::Collectives(tests), Self::Collectives(more)) => tests.extend(more),
            (Self::Ports(ports), Self::Ports(more)) => ports.extend(more),
            _ => {}
        }
    }
}
