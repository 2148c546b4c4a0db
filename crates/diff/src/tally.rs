//! Counts and sizes the differences between pairs of values.

use crate::element::{Element, Scalar};

/// The first ulps of each class of the histogram.
pub(crate) const CLASSES: [u64; 7] = [1, 2, 4, 16, 1 << 8, 1 << 16, 1 << 32];
/// Up to so many wrong values are kept with their bits.
pub(crate) const FEW: usize = 8;

/// How far a value may be from the expected one. The default allows nothing but the same bits.
///
/// A value passes if either rule lets it. With any tolerance, all NaNs are alike. A NaN or an infinity never
/// passes for a number.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tolerance {
    /// Steps from one float to the next. It does not apply to integers.
    pub ulps: u64,
    /// As in numpy, |actual − expected| may be up to `atol` + `rtol`·|expected|.
    pub rtol: f64,
    /// See `rtol`.
    pub atol: f64,
}

impl Tolerance {
    /// Whether only the same bits pass.
    pub fn is_exact(self) -> bool {
        self == Self::default()
    }

    pub(crate) fn has_distance(self) -> bool {
        self.rtol > 0.0 || self.atol > 0.0
    }
}

/// A pair of values that differ. Each has the bits of its real and imaginary part.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sample {
    /// What its item needs to say where it is.
    pub place: [u64; 2],
    pub bits: [[u64; 2]; 2],
    /// `u64::MAX` if either is not finite.
    pub ulps: u64,
}

/// What a run of values showed.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tally {
    pub values: u64,
    /// How many differ, for each of [`CLASSES`] and then with a NaN or an infinity.
    pub histogram: [u64; CLASSES.len() + 1],
    /// How many are beyond the tolerance, the first few of them, and the worst.
    pub failing: u64,
    pub first: Vec<Sample>,
    pub worst: Option<Sample>,
    /// Over all finite pairs.
    pub largest_distance: f64,
    pub most_ulps: u64,
}

impl Tally {
    pub fn differing(&self) -> u64 {
        self.histogram.iter().sum()
    }

    /// Adds a pair whose bits differ. The caller counts it in `values`.
    #[inline(always)]
    pub fn add(&mut self, element: Element, tolerance: Tolerance, place: [u64; 2], bits: [[u64; 2]; 2]) {
        let (scalar, [actual, expected]) = (element.scalar, bits);
        let (mut ulps, mut gaps, mut is_finite, mut is_alike) = (0, [0.0; 2], true, true);
        for part in (0..1 + usize::from(element.is_complex)).filter(|&part| actual[part] != expected[part]) {
            let (one, other) = (scalar.value(actual[part]), scalar.value(expected[part]));
            if one.is_finite() && other.is_finite() {
                let steps = scalar.steps(actual[part], expected[part]);
                (ulps, gaps[part]) =
                    (ulps.max(steps), if scalar.is_float() { (one - other).abs() } else { steps as f64 });
            } else {
                (is_finite, is_alike) = (false, is_alike && one.is_nan() && other.is_nan());
            }
        }
        let (distance, size) = match element.is_complex {
            true => (gaps[0].hypot(gaps[1]), scalar.value(expected[0]).hypot(scalar.value(expected[1]))),
            false => (gaps[0], scalar.value(expected[0]).abs()),
        };
        self.histogram
            [if is_finite { CLASSES[1..].iter().filter(|&&first| ulps >= first).count() } else { CLASSES.len() }] += 1;
        self.most_ulps = self.most_ulps.max(ulps);
        self.largest_distance = self.largest_distance.max(distance);

        let allowed = tolerance.atol + if size.is_finite() { tolerance.rtol * size } else { 0.0 };
        let is_close = scalar.is_float() && ulps <= tolerance.ulps || tolerance.has_distance() && distance <= allowed;
        if !(is_close && is_alike) || tolerance.is_exact() || matches!(scalar, Scalar::Byte | Scalar::Bool) {
            self.failing += 1;
            self.keep(Sample { place, bits, ulps: if is_finite { ulps } else { u64::MAX } });
        }
    }

    #[inline(always)]
    fn keep(&mut self, sample: Sample) {
        if self.first.len() < FEW {
            self.first.push(sample);
        }
        if self.worst.as_ref().is_none_or(|worst| sample.ulps > worst.ulps) {
            self.worst = Some(sample);
        }
    }

    /// Followed by the values of `later`.
    pub fn then(mut self, later: Self) -> Self {
        self.values += later.values;
        self.histogram.iter_mut().zip(later.histogram).for_each(|(count, more)| *count += more);
        self.failing += later.failing;
        self.first.extend(later.first.into_iter().take(FEW - self.first.len()));
        self.worst = later.worst.into_iter().chain(self.worst).max_by_key(|sample| sample.ulps);
        self.largest_distance = self.largest_distance.max(later.largest_distance);
        self.most_ulps = self.most_ulps.max(later.most_ulps);
        self
    }
}
