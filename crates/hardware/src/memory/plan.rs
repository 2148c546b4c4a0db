//! Which patterns are written, and in which order.

use std::fmt;
use std::time::Duration;

use rankproof_numerics::Seeded;

use super::{Pattern, WORD_BYTES};

/// The least time between the end of one sweep and the start of the next, in which a weak cell can lose its bit.
const PAUSE: Duration = Duration::from_millis(5);
const CHECKERBOARD: u64 = 0x5555_5555_5555_5555;
const LOWEST_BIT_OF_EACH_BYTE: u64 = 0x0101_0101_0101_0101;

/// What is tested beyond own addresses, moving inversions, random words and the cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    /// March C−, moving inversions of a walking bit, and block moves.
    pub classic_patterns: bool,
    /// How long each bit is left alone as a one, and again as a zero.
    pub retention: Option<Duration>,
}

/// What all memory holds between two sweeps.
#[derive(Clone, Copy)]
pub(super) enum Contents {
    OwnAddresses,
    Repeated(u64),
    Random { draw: usize, inverted: bool },
}

#[derive(Clone, Copy)]
pub(super) enum Step {
    /// Checks what was written before, if anything was, and writes `next`.
    Sweep {
        next: Option<Contents>,
        descending: bool,
    },
    Pause(Duration),
    MoveBlocks,
    Cache,
}

impl Plan {
    pub(super) fn steps(self) -> Vec<Step> {
        use Contents::{OwnAddresses, Repeated};
        let write =
            |contents, descending, pause| [Step::Sweep { next: Some(contents), descending }, Step::Pause(pause)];
        let (up, down) = (|contents| write(contents, false, PAUSE), |contents| write(contents, true, PAUSE));
        let random = |draw, inverted| Contents::Random { draw, inverted };
        // The sweep after these two reads the inverse downwards.
        let inversion = |word: u64| [down(Repeated(word)), up(Repeated(!word))];

        let mut steps = vec![up(OwnAddresses)];
        steps.extend(inversion(CHECKERBOARD));
        steps.extend([down(random(0, false)), up(random(0, true))]);
        if self.classic_patterns {
            steps.extend((0..8).flat_map(|bit| inversion(LOWEST_BIT_OF_EACH_BYTE << bit)));
            // March C−: ⇕(w0) ⇑(r0,w1) ⇑(r1,w0) ⇓(r0,w1) ⇓(r1,w0) ⇕(r0).
            let (zeros, ones) = (Repeated(0), Repeated(!0));
            steps.extend([down(zeros), up(ones), up(zeros), down(ones), down(zeros)]);
            steps.extend([up(random(1, false)), [Step::MoveBlocks, Step::Pause(PAUSE)]]);
        }
        if let Some(retention) = self.retention {
            steps.extend([false, true].map(|inverted| write(random(2, inverted), false, retention)));
        }
        steps.push([Step::Sweep { next: None, descending: true }, Step::Cache]);
        steps.into_flattened()
    }
}

impl Contents {
    /// The words of the chunk that has these random `data` and starts at `offset`.
    pub fn pattern(self, data: Seeded, offset: u64) -> Pattern {
        match self {
            Self::OwnAddresses => Pattern::counting(offset, WORD_BYTES),
            Self::Repeated(word) => Pattern::counting(word, 0),
            Self::Random { draw, inverted: false } => Pattern::random(data.child(draw)),
            Self::Random { draw, inverted: true } => Pattern::random(data.child(draw)).inverse(),
        }
    }
}

impl fmt::Display for Contents {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::OwnAddresses => "own addresses",
            Self::Repeated(_) => "moving inversions",
            Self::Random { .. } => "random words",
        })
    }
}
