use std::str::FromStr;
use std::time::Instant;

use rankproof_numerics::{Array, BackendError, ExactSum, Memory};
use rankproof_ranks::{Exchange, Tampering};
use strum::IntoEnumIterator;

/// The exponent of the smallest repeating error that every workload must catch.
pub(crate) const DRIFT_EXPONENT: i32 = -36;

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

/// How often a fault happens in a case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rate {
    /// In one execution, so that it differs from the others.
    Once,
    /// In every execution, so that only the reference can show it.
    Always,
}

/// `KIND@RANK`: a fault that one rank gets in each case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Injection {
    /// The fault.
    pub kind: FaultKind,
    /// The rank.
    pub rank: usize,
    /// It goes into this one, from 0, of the steps of an execution that it fits.
    pub step: usize,
}

impl Injection {
    /// In the first step that it fits.
    pub fn new(kind: FaultKind, rank: usize) -> Self {
        Self { kind, rank, step: 0 }
    }
}

impl FromStr for Injection {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const DRIFT: &str = "drift";
        let kind =
            |name: &str| if name == DRIFT { Some(FaultKind::RelativeError(DRIFT_EXPONENT)) } else { name.parse().ok() };
        let parsed = text.split_once('@').and_then(|(name, rank)| Some(Self::new(kind(name)?, rank.parse().ok()?)));
        parsed.ok_or_else(|| {
            let kinds: Vec<String> = FaultKind::iter().map(|kind| kind.to_string()).collect();
            format!("expected KIND@RANK, such as bitflip@0; the kinds are {}, {DRIFT}", kinds.join(", "))
        })
    }
}

/// The fault, if any, that one execution gets. A trial offers it each step of its data; the checks are
/// not told.
#[derive(Debug, Default)]
pub struct Fault {
    pending: Option<FaultKind>,
    steps_to_skip: usize,
}

impl From<Option<FaultKind>> for Fault {
    /// For the first step that it fits.
    fn from(pending: Option<FaultKind>) -> Self {
        Self { pending, steps_to_skip: 0 }
    }
}

impl Fault {
    pub(crate) fn new(injection: Injection) -> Self {
        Self { pending: Some(injection.kind), steps_to_skip: injection.step }
    }

    pub(crate) fn is_pending(&self) -> bool {
        self.pending.is_some()
    }

    /// The fault, if it fits this step and is due in it.
    fn take_if(&mut self, fits: impl FnOnce(FaultKind) -> bool) -> Option<FaultKind> {
        self.pending.take_if(|&mut kind| {
            let (fits, is_due) = (fits(kind), self.steps_to_skip == 0);
            self.steps_to_skip = self.steps_to_skip.saturating_sub(fits.into());
            fits && is_due
        })
    }

    /// Offers the rank itself, after an execution that began at `start`.
    pub(crate) fn offer_rank(&mut self, start: Instant) {
        match self.take_if(|kind| matches!(kind, FaultKind::Slow | FaultKind::Hang | FaultKind::Crash)) {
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
        match self.take_if(|kind| kind.changes_values() && !values.is_empty()) {
            Some(kind) => memory.edit(values, |values| kind.damage(values)),
            None => Ok(()),
        }
    }

    /// Offers the next run of `exchange`.
    pub fn offer_exchange<M: Memory>(&mut self, exchange: &mut Exchange<M>) {
        let fits = |kind| match kind {
            FaultKind::Bitflip | FaultKind::Nan => !exchange.outbox().is_empty(),
            FaultKind::Stale => !exchange.inbox().is_empty(),
            _ => false,
        };
        match self.take_if(fits) {
            Some(FaultKind::Stale) => exchange.tamper(Tampering::StaleInbox),
            Some(kind) => exchange.tamper(Tampering::Outbox(Box::new(move |values| kind.damage(values)))),
            None => {}
        }
    }

    /// Offers this rank's part of a sum.
    pub fn offer_sum(&mut self, sum: &mut ExactSum) {
        let rounded = || Some(sum.round()).filter(|rounded| rounded.is_finite()).unwrap_or(0.0);
        // The sum of a rank with no share is 0, which some faults leave as it is.
        if let Some(kind) = self.take_if(|kind| kind.changes_values() && kind.damaged(rounded()) != rounded()) {
            *sum += kind.damaged(rounded()) - rounded();
        }
    }
}

impl FaultKind {
    pub(crate) fn rate(self) -> Rate {
        match self {
            Self::Bitflip | Self::Nan | Self::Stale | Self::Hang | Self::Crash => Rate::Once,
            Self::F32 | Self::Slow | Self::RelativeError(_) => Rate::Always,
        }
    }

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
        // Most faults leave a NaN or a zero as it is, and no bound can show a relative error in a value that has
        // cancelled. So the fault goes into the first from the middle on that has at least the usual size.
        const SAMPLE: usize = 64;
        let middle = values.len() / 2;
        let numbers = (middle..values.len()).chain(0..middle).filter(|&index| values[index].abs() > 0.0);
        let mut sizes: Vec<f64> = numbers.clone().take(SAMPLE).map(|index| values[index].abs()).collect();
        sizes.sort_by(f64::total_cmp);
        let least = sizes.get(sizes.len() / 2).filter(|_| matches!(self, Self::RelativeError(_))).unwrap_or(&0.0);
        let victim = numbers.clone().find(|&index| values[index].abs() >= *least).unwrap_or(middle);
        values[victim] = self.damaged(values[victim]);
    }
}
