use rankproof_numerics::bounds::power_of_two;
use rankproof_numerics::{Array, ExactSum};
use rankproof_ranks::Group;

use crate::error::check_length;
use crate::{Error, Kernels, Terms, Update, Vector};

/// Beside a sum of squares this large, the squares that underflowed do not count.
const LEAST_SAFE_SQUARES: f64 = power_of_two(-900);
/// Brings every square that counts into range, if their plain sum is too small; its inverse, if too large.
const RESCALE: f64 = power_of_two(600);

/// Operations on distributed vectors. None allocates.
///
/// Sums are collective. They are exact and rounded once, so that no backend, rank count or thread
/// count changes a bit. A rank that fails adds NaN, so that no other is stranded or misled.
#[derive(Clone)]
pub struct Vectors<K> {
    group: Group,
    kernels: K,
}

/// Sees this rank's part of a sum before the ranks' parts are added.
pub(crate) type Tap<'a> = &'a mut dyn FnMut(&mut ExactSum);

impl<K: Kernels> Vectors<K> {
    /// Operations among `group`, computed by `kernels`.
    pub fn new(group: &Group, kernels: &K) -> Self {
        Self { group: group.clone(), kernels: kernels.clone() }
    }

    /// The sum of the rounded products vᵢ·wᵢ.
    pub fn dot(&self, v: &Vector<K>, w: &Vector<K>) -> Result<f64, Error> {
        self.total(v, Terms::Products(w), &mut |_| {})
    }

    /// The signed sum of vᵢ.
    pub fn sum(&self, v: &Vector<K>) -> Result<f64, Error> {
        self.total(v, Terms::Values, &mut |_| {})
    }

    /// √dot(v, v). Where that would overflow or underflow, a second pass scales v by a power of two.
    pub fn norm(&self, v: &Vector<K>) -> Result<f64, Error> {
        self.tapped_norm(v, &mut |_| {})
    }

    /// v ← α·v + w, with one rounding. Not collective.
    pub fn scale_add(&self, alpha: f64, v: &mut Vector<K>, w: &Vector<K>) -> Result<(), Error> {
        self.update(Update::ScaleAdd, alpha, v, w)
    }

    /// v ← v + α·w, with one rounding. Not collective.
    pub fn add_scale(&self, alpha: f64, v: &mut Vector<K>, w: &Vector<K>) -> Result<(), Error> {
        self.update(Update::AddScale, alpha, v, w)
    }

    pub(crate) fn update(&self, update: Update, alpha: f64, v: &mut Vector<K>, w: &Vector<K>) -> Result<(), Error> {
        check_length("w", w.len(), v.len())?;
        Ok(self.kernels.update(update, alpha, v, w)?)
    }

    pub(crate) fn tapped_norm(&self, v: &Vector<K>, tap: Tap) -> Result<f64, Error> {
        let squares = self.total(v, Terms::Squares(1.0), tap)?;
        let scale = match squares {
            f64::INFINITY => 1.0 / RESCALE,
            ..LEAST_SAFE_SQUARES => RESCALE,
            _ => return Ok(squares.sqrt()),
        };
        Ok(self.total(v, Terms::Squares(scale), &mut |_| {})?.sqrt() / scale)
    }

    pub(crate) fn total(&self, v: &Vector<K>, terms: Terms<Vector<K>>, tap: Tap) -> Result<f64, Error> {
        let matching = if let Terms::Products(w) = terms { check_length("w", w.len(), v.len()) } else { Ok(()) };
        let (mut part, outcome) = match matching.and_then(|()| Ok(self.kernels.sum(v, terms)?)) {
            Ok(part) => (part, Ok(())),
            Err(error) => (ExactSum::from(f64::NAN), Err(error)),
        };
        tap(&mut part);
        let total = self.group.sum(&part).round();
        outcome.map(|()| total)
    }
}
