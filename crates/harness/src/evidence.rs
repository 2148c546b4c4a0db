use std::sync::Arc;

use anyhow::Result;
use rankproof_numerics::{Array, Comparison, Digest, ExactSum, Host, Memory};
use rankproof_ranks::{Exchange, Group};
use rankproof_report::{Failure, Number};

use crate::reference_sum::trace_of;

/// What one execution left on this rank, step by step in the order of the data's flow.
///
/// Sums and exchanges spread one fault over all ranks, so the blame goes to the earliest step that
/// is wrong on any rank. Every rank must therefore list the same steps. The last one is the result.
///
/// A step's `check` holds its values against the reference. It is called on all ranks or on none, so
/// it may be collective. Repeats whose bits are promised are only digested and held against the
/// checked execution.
pub struct Evidence<'a> {
    group: &'a Group,
    standard: Standard<'a>,
    pub(crate) steps: Vec<Step>,
}

/// What an execution is held against.
#[derive(Clone, Copy)]
pub(crate) enum Standard<'a> {
    Reference,
    /// The bits of these steps.
    Bits(&'a [Step]),
    /// The reference, unless it has the bits of these steps.
    BitsOrReference(&'a [Step]),
}

/// Who answers for a step, if every earlier one is right on all ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Rank,
    Link,
    /// Every rank holds the same values, made from all of theirs.
    Combined,
}

pub(crate) struct Step {
    pub name: String,
    pub origin: Origin,
    pub first_index: usize,
    /// Of the values' very bits.
    pub digest: Digest,
    /// A host copy.
    pub values: Arc<Vec<f64>>,
    pub comparison: Comparison,
    pub failure: Option<Failure>,
}

impl<'a> Evidence<'a> {
    pub(crate) fn new(group: &'a Group, standard: Standard<'a>) -> Self {
        Self { group, standard, steps: Vec::new() }
    }

    /// Values that this rank computed: the part of an array that starts at `first_index`.
    pub fn own<M: Memory>(
        &mut self,
        name: &str,
        memory: &M,
        values: &M::Slice<f64>,
        first_index: usize,
        check: impl FnOnce(&[f64]) -> Comparison,
    ) -> Result<()> {
        self.step(name, Origin::Rank, memory, values, first_index, |values| Ok(check(values)))
    }

    /// This rank's part of a sum, before it is combined.
    pub fn own_sum(&mut self, name: &str, sum: &ExactSum, check: impl FnOnce() -> Comparison) -> Result<()> {
        self.own(name, &Host, &trace_of(sum), 0, |_| check())
    }

    /// Values that were combined from all ranks, and that each of them holds.
    pub fn combined(&mut self, name: &str, values: &[f64], check: impl FnOnce(&[f64]) -> Comparison) -> Result<()> {
        self.step(name, Origin::Combined, &Host, values, 0, |values| Ok(check(values)))
    }

    /// Two steps: the outbox, which `check_sent` checks, and the inbox, whose messages must have the
    /// digests that their senders find.
    pub fn exchange<M: Memory>(
        &mut self,
        name: &str,
        exchange: &Exchange<M>,
        check_sent: impl FnOnce(&[f64]) -> Comparison,
    ) -> Result<()> {
        self.own(&format!("{name} sent"), exchange.memory(), exchange.outbox(), 0, check_sent)?;
        let name = format!("{name} received");
        let mut damaged = Vec::new();
        self.step(&name, Origin::Link, exchange.memory(), exchange.inbox(), 0, |_| {
            damaged = exchange.damaged_senders()?;
            Ok(Comparison { bad: damaged.len(), error: damaged.len() as f64, ..Comparison::default() })
        })?;
        let receiver = self.group.rank();
        if let Some(failure) = self.last_failure() {
            if let Some(&sender) = damaged.first() {
                failure.index = exchange.incoming().range(sender).start;
            }
            let sender = exchange.incoming().owner(failure.index);
            // What several damaged messages have in common is their receiver.
            failure.ranks =
                if sender == receiver || damaged.len() > 1 { vec![receiver] } else { vec![sender, receiver] };
        }
        Ok(())
    }

    /// Fails the last step, whose values had another digest a moment ago. A mismatch once seen is a
    /// failure, even if a second read agrees.
    pub fn reject_last_step(&mut self) {
        let rank = self.group.rank();
        if let Some(step) = self.steps.last_mut() {
            step.failure.get_or_insert_with(|| Failure::of_digest(vec![rank], &step.name));
        }
    }

    /// If the last step failed, names the one of this rank's workers that computed the bad element.
    /// `worker_of` gets that element's index in the whole array.
    pub fn name_worker(&mut self, worker_of: impl FnOnce(usize) -> String) {
        if let Some(failure) = self.last_failure() {
            failure.worker = Some(worker_of(failure.index));
        }
    }

    /// The values of the last step, for the checks of the steps that were computed from them.
    pub fn last_values(&self) -> Arc<Vec<f64>> {
        self.steps.last().map(|step| step.values.clone()).unwrap_or_default()
    }

    fn last_failure(&mut self) -> Option<&mut Failure> {
        self.steps.last_mut()?.failure.as_mut()
    }

    fn step<M: Memory>(
        &mut self,
        name: &str,
        origin: Origin,
        memory: &M,
        values: &M::Slice<f64>,
        first_index: usize,
        check: impl FnOnce(&[f64]) -> Result<Comparison>,
    ) -> Result<()> {
        let digest = if values.is_empty() { Digest::default() } else { memory.digest(values, first_index)? };
        let mut step = Step {
            name: name.into(),
            origin,
            first_index,
            digest,
            values: Arc::default(),
            comparison: Comparison::default(),
            failure: None,
        };
        let number = self.steps.len();
        let mut digests_agree = true;
        match self.standard {
            Standard::Bits(checked) if digest == checked[number].digest => step.values = checked[number].values.clone(),
            Standard::Bits(checked) => {
                step.values = memory.download(values)?.into();
                step.comparison = Comparison::same_bits(&step.values, |index| checked[number].values[index]);
                digests_agree = false;
            }
            Standard::BitsOrReference(checked) if !self.group.any(digest != checked[number].digest) => {
                step.values = checked[number].values.clone();
            }
            Standard::Reference | Standard::BitsOrReference(_) => {
                step.values = memory.download(values)?.into();
                step.comparison = check(&step.values)?;
                // Repeats are judged by the device's digest, so that must be of what was checked.
                digests_agree = M::IS_HOST || Digest::of_bits(&step.values, first_index) == digest;
            }
        }
        if !(step.comparison.passed() && digests_agree) {
            let bad = step.comparison.first_bad;
            let unlocated = origin == Origin::Combined && self.group.size() > 1;
            step.failure = Some(Failure {
                count: step.comparison.bad,
                index: first_index + bad.map_or(0, |bad| bad.index),
                expected: bad.map(|bad| Number(bad.expected)),
                actual: bad.map(|bad| Number(bad.actual)),
                ..Failure::of_digest(if unlocated { Vec::new() } else { vec![self.group.rank()] }, name)
            });
        }
        self.steps.push(step);
        Ok(())
    }
}
