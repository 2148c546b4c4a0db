use std::str::FromStr;

use rankproof_numerics::{Array, BackendError, ExactSum, Memory};
use rankproof_ranks::{Exchange, Tampering};
use strum::VariantNames;

/// What can be planted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum FaultKind {
    /// The lowest bit of one value flips.
    Bitflip,
    /// One value becomes NaN.
    Nan,
}

/// `KIND@RANK`: a fault that one rank suffers once in each case.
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
            format!("expected KIND@RANK, such as bitflip@0; the kinds are {}", FaultKind::VARIANTS.join(", "))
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

    /// Offers values in the backend's memory.
    pub fn offer<M: Memory>(&mut self, memory: &M, values: &mut M::Slice<f64>) -> Result<(), BackendError> {
        match self.pending.take_if(|_| !values.is_empty()) {
            Some(kind) => memory.edit(values, |values| damage(kind, values)),
            None => Ok(()),
        }
    }

    /// Offers the outbox of the next run of `exchange`.
    pub fn offer_exchange<M: Memory>(&mut self, exchange: &mut Exchange<M>) {
        if let Some(kind) = self.pending.take_if(|_| !exchange.outbox().is_empty()) {
            exchange.tamper(Tampering::Outbox(Box::new(move |values| damage(kind, values))));
        }
    }

    /// Offers this rank's part of a sum.
    pub fn offer_sum(&mut self, sum: &mut ExactSum) {
        match self.pending.take() {
            Some(FaultKind::Bitflip) => {
                let rounded = Some(sum.round()).filter(|rounded| rounded.is_finite()).unwrap_or(0.0);
                *sum += flip_lowest_bit(rounded) - rounded;
            }
            Some(FaultKind::Nan) => *sum += f64::NAN,
            None => {}
        }
    }
}

fn flip_lowest_bit(value: f64) -> f64 {
    f64::from_bits(value.to_bits() ^ 1)
}

fn damage(kind: FaultKind, values: &mut [f64]) {
    // A NaN stays a NaN under either fault, so the nearest number is struck.
    let middle = values.len() / 2;
    let victim = (middle..values.len()).chain(0..middle).find(|&index| !values[index].is_nan()).unwrap_or(middle);
    values[victim] = match kind {
        FaultKind::Bitflip => flip_lowest_bit(values[victim]),
        FaultKind::Nan => f64::NAN,
    };
}
