use std::fmt;

use rankproof_ranks::Tally;

/// What is made of the cells. For a scalar field f or a vector field (x, y, z) on N cells, with
/// s = (x² + y²) + z²:
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Kind {
    /// The largest f, or √s.
    Max,
    /// The smallest f, or √s.
    Min,
    /// √(Σf²/N), or √(Σs/N).
    Rms,
    /// As `Rms`, of the [`exp`](crate::exp) of each component.
    RmsExp,
    /// Σf, or Σ√s.
    Sum,
}

impl Kind {
    /// Every kind.
    pub const ALL: [Self; 5] = [Self::Max, Self::Min, Self::Rms, Self::RmsExp, Self::Sum];

    /// Whether it picks one term, rather than adding them.
    pub fn is_extreme(self) -> bool {
        matches!(self, Self::Max | Self::Min)
    }

    /// The result, from the tally of all `cells`.
    pub(crate) fn finish(self, tally: &Tally, cells: usize) -> f64 {
        match self {
            Self::Max => tally.peak.value(),
            Self::Min => -tally.peak.value(),
            Self::Rms | Self::RmsExp => (tally.sum.round() / cells as f64).sqrt(),
            Self::Sum => tally.sum.round(),
        }
    }
}

/// One of the ten reductions. It displays as `scalar/rms-exp`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    /// Of one field.
    Scalar(Kind),
    /// Of three fields, the components of a vector.
    Vector(Kind),
}

impl Reduction {
    /// The scalar reductions, then the vector ones, each in the order of [`Kind::ALL`].
    pub const ALL: [Self; 10] = {
        let mut all = [Self::Scalar(Kind::Max); _];
        let mut place = 0;
        while place < Kind::ALL.len() {
            all[place] = Self::Scalar(Kind::ALL[place]);
            all[Kind::ALL.len() + place] = Self::Vector(Kind::ALL[place]);
            place += 1;
        }
        all
    };

    /// What it makes of the cells.
    pub fn kind(self) -> Kind {
        let (Self::Scalar(kind) | Self::Vector(kind)) = self;
        kind
    }

    /// How many fields it reads.
    pub fn components(self) -> usize {
        if matches!(self, Self::Scalar(_)) { 1 } else { 3 }
    }

    /// Its place in [`ALL`](Self::ALL).
    pub(crate) fn place(self) -> usize {
        match self {
            Self::Scalar(kind) => kind as usize,
            Self::Vector(kind) => Kind::ALL.len() + kind as usize,
        }
    }
}

impl fmt::Display for Reduction {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Scalar(kind) => write!(formatter, "scalar/{kind}"),
            Self::Vector(kind) => write!(formatter, "vector/{kind}"),
        }
    }
}
