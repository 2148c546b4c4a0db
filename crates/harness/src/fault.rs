use std::str::FromStr;
use std::time::Instant;

use rankproof_numerics::{Array, BackendError, ExactSum, Memory};
use rankproof_ranks::{Exchange, Tampering};
use strum::IntoEnumIterator;

/// What can be planted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::EnumIter)]
#[strum(serialize_all = "lowercase")]
pub enum FaultKind {
    /// The lowest bit of one value flips.
    Bitflip,
    /// One value becomes NaN.
    Nan,
    /// An exchange delivers what the inbox held before.
    Stale,
    /// Every result is rounded to single precision.
    F32,
    /// Every execution takes twice its time.
    Slow,
    /// The rank stops.
    Hang,
    /// The rank is killed.
    Crash,
    /// In every execution, one value of the result is too large by this power of two.
    #[strum(disabled)]
    RelativeError(i32),
}

/// `KIND@RANK`: a fault that one rank suffers in each case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Injection {
    /// The fault.
    pub kind: FaultKind,
    /// The rank.
    pub rank: usize,
}

impl FromStr for Injection {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = text
            .split_once('@')
            .and_then(|(kind, rank)| Some(Self { kind: kind.parse().ok()?, rank: rank.parse().ok()? }));
        parsed.ok_or_else(|| {
            format!(
                "expected KIND@RANK, such as bitflip@0; the kinds are {}",
                FaultKind::iter().map(|kind| kind.to_string()).collect::<Vec<_>>().join(", ")
            )
        })
    }
}

/// The fault, if any, that one execution is to suffer. It strikes the first place that it is offered
/// and that it fits; the checker is not told.
#[derive(Debug, Default)]
pub struct Fault {
    pending: Option<FaultKind>,
}

impl Fault {
    pub(crate) fn new(kind: FaultKind) -> Self {
        Self { pending: Some(kind) }
    }

    pub(crate) fn is_pending(&self) -> bool {
        self.pending.is_some()
    }

    /// Strikes the rank itself, after an execution that began at `start`.
    pub(crate) fn offer_rank(&mut self, start: Instant) {
        match self.pending.take_if(|kind| matches!(kind, FaultKind::Slow | FaultKind::Hang | FaultKind::Crash)) {
            Some(FaultKind::Slow) => {
                let twice = 2 * start.elapsed();
                while start.elapsed() < twice {
                    std::hint::spin_loop();
                }
            }
            Some(FaultKind::Hang) => loop {
                std::thread::park();
            },
            // SAFETY: raising a signal touches no memory.
            Some(_) => drop(unsafe { libc::raise(libc::SIGKILL) }),
            None => {}
        }
    }

    /// Offers values in the backend's memory.
    pub fn offer<M: Memory>(&mut self, memory: &M, values: &mut M::Slice<f64>) -> Result<(), BackendError> {
        match self.pending.take_if(|kind| kind.changes_values() && !values.is_empty()) {
            Some(kind) => memory.edit(values, |values| kind.damage(values)),
            None => Ok(()),
        }
    }

    /// Offers the next run of `exchange`.
    pub fn offer_exchange<M: Memory>(&mut self, exchange: &mut Exchange<M>) {
        let fits = |kind: &mut FaultKind| match kind {
            FaultKind::Bitflip | FaultKind::Nan => !exchange.outbox().is_empty(),
            FaultKind::Stale => !exchange.inbox().is_empty(),
            _ => false,
        };
        match self.pending.take_if(fits) {
            Some(FaultKind::Stale) => exchange.tamper(Tampering::StaleInbox),
            Some(kind) => exchange.tamper(Tampering::Outbox(Box::new(move |values| kind.damage(values)))),
            None => {}
        }
    }

    /// Offers this rank's part of a sum.
    pub fn offer_sum(&mut self, sum: &mut ExactSum) {
        let Some(kind) = self.pending.filter(|kind| kind.changes_values()) else { return };
        let rounded = Some(sum.round()).filter(|rounded| rounded.is_finite()).unwrap_or(0.0);
        // The sum of a rank with no share is 0, which some faults leave as it is.
        if kind.damaged(rounded) != rounded {
            *sum += kind.damaged(rounded) - rounded;
            self.pending = None;
        }
    }
}

impl FaultKind {
    fn changes_values(self) -> bool {
        matches!(self, Self::Bitflip | Self::Nan | Self::F32 | Self::RelativeError(_))
    }

    fn damaged(self, value: f64) -> f64 {
        match self {
            Self::Bitflip => f64::from_bits(value.to_bits() ^ 1),
            Self::F32 => f64::from(value as f32),
            Self::RelativeError(exponent) => value * (1.0 + 2f64.powi(exponent)),
            _ => f64::NAN,
        }
    }

    fn damage(self, values: &mut [f64]) {
        if self == Self::F32 {
            return values.iter_mut().for_each(|value| *value = self.damaged(*value));
        }
        // Most faults leave a NaN or a zero as it is, so the nearest other number is struck.
        let middle = values.len() / 2;
        let victim = (middle..values.len()).chain(0..middle).find(|&index| values[index].abs() > 0.0).unwrap_or(middle);
        values[victim] = self.damaged(values[victim]);
    }
}
