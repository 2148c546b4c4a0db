use std::ops::Range;

use rankproof_numerics::threads::{self, LIGHT_WORK, prefetch, vectorized};
use rankproof_numerics::{Accumulator, Host, Peak, TermBatch};
use rankproof_ranks::Tally;

use crate::block::{Run, Runs};
use crate::kernels::{check_lengths, join};
use crate::{Block, Error, Kernels, Kind, Reduction, exp};

const BATCH: usize = Accumulator::BATCH;
/// In elements.
const PREFETCH_DISTANCE: usize = 2 * BATCH;
const CELLS_PER_LINE: usize = 8;
type Terms = [f64; BATCH];

/// Kernels on the caller's rayon pool, with the CPU's widest SIMD.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cpu;

impl Kernels for Cpu {
    type Memory = Host;

    fn memory(&self) -> &Host {
        &Host
    }

    fn one(&self, reduction: Reduction, block: &Block, fields: [&[f64]; 3]) -> Result<Tally, Error> {
        tally([reduction], block, fields).map(|[tally]| tally)
    }

    fn all(&self, block: &Block, fields: [&[f64]; 3]) -> Result<[Tally; 10], Error> {
        tally(Reduction::ALL, block, fields)
    }
}

fn tally<const N: usize>(reductions: [Reduction; N], block: &Block, fields: [&[f64]; 3]) -> Result<[Tally; N], Error> {
    check_lengths(block, fields)?;
    let components = reductions.into_iter().map(Reduction::components).fold(0, usize::max);
    let of_piece = |cells: Range<usize>| {
        vectorized(
            #[inline(always)]
            || tally_runs(reductions, block.runs(cells), &fields[..components]),
        )
    };
    Ok(threads::fold(block.cells(), LIGHT_WORK / components, of_piece, join))
}

#[inline(always)]
fn tally_runs<const N: usize>(reductions: [Reduction; N], mut runs: Runs, fields: &[&[f64]]) -> [Tally; N] {
    let mut running = reductions.map(|_| (Accumulator::default(), Peak::NONE));
    let mut batch = Batch { components: [TermBatch::default(); 3], lengths: [0.0; BATCH], has_lengths: false, len: 0 };
    let (mut spare, starts) = (TermBatch::default(), [0, 1, 2].map(|field| fields[field % fields.len()].as_ptr()));
    while let Some(cells) = batch.refill(&mut runs, fields) {
        let mut ahead = Ahead { fields: starts, is_vector: fields.len() > 1, cells };
        for (&reduction, (sum, peak)) in reductions.iter().zip(&mut running) {
            let len = batch.len;
            // A reduction that is alone may use up the cells.
            let terms = if N == 1 && matches!(reduction, Reduction::Scalar(Kind::Max | Kind::Min | Kind::Sum)) {
                &mut batch.components[0]
            } else {
                batch.write_terms(reduction, &mut spare.0);
                &mut spare
            };
            match reduction.kind() {
                Kind::Max => *peak = highest(*peak, &terms.0[..len], 1.0),
                Kind::Min => *peak = highest(*peak, &terms.0[..len], -1.0),
                Kind::Rms | Kind::RmsExp | Kind::Sum => {
                    terms.0[len..].fill(0.0);
                    sum.add_while(
                        terms,
                        #[inline(always)]
                        || ahead.fetch_some(),
                    );
                }
            }
        }
        ahead.fetch_rest();
    }
    running.map(|(sum, peak)| Tally { sum: sum.finish(), peak })
}

#[inline(always)]
fn highest(so_far: Peak, terms: &[f64], sign: f64) -> Peak {
    let mut key = so_far.0;
    for term in terms {
        key = key.max(Peak::of(sign * term).0);
    }
    Peak(key)
}

/// Cells copied out of their rows, so that short rows fill the SIMD lanes too.
#[repr(align(64))]
struct Batch {
    components: [TermBatch; 3],
    /// √s, which three reductions share.
    lengths: Terms,
    has_lengths: bool,
    len: usize,
}

impl Batch {
    /// Takes the next cells, if there are any, and gives the places that are worth fetching now.
    #[inline(always)]
    fn refill(&mut self, runs: &mut Runs, fields: &[&[f64]]) -> Option<Range<usize>> {
        (self.len, self.has_lengths) = (0, false);
        let mut span: Option<Range<usize>> = None;
        while let Some(Run { first, len, stride }) = runs.next(BATCH - self.len) {
            for (component, field) in self.components.iter_mut().zip(fields) {
                let cells = &mut component.0[self.len..][..len];
                if stride == 1 {
                    cells.copy_from_slice(&field[first..][..len]);
                } else {
                    cells.iter_mut().enumerate().for_each(|(step, cell)| *cell = field[first + step * stride]);
                }
            }
            self.len += len;
            let end = if stride == 1 { first + len + PREFETCH_DISTANCE } else { 0 };
            span.get_or_insert(first + PREFETCH_DISTANCE..0).end = end;
        }
        span
    }

    /// The terms past `len` mean nothing.
    #[inline(always)]
    fn write_terms(&mut self, reduction: Reduction, terms: &mut Terms) {
        let [TermBatch(x), TermBatch(y), TermBatch(z)] = &self.components;
        macro_rules! tabulate {
            ($terms:expr, |$cell:ident| $term:expr) => {
                for $cell in 0..BATCH {
                    $terms[$cell] = $term;
                }
            };
        }
        match reduction {
            Reduction::Scalar(Kind::Max | Kind::Min | Kind::Sum) => *terms = *x,
            Reduction::Scalar(Kind::Rms) => tabulate!(terms, |cell| square(x[cell])),
            Reduction::Scalar(Kind::RmsExp) => tabulate!(terms, |cell| square(exp(x[cell]))),
            Reduction::Vector(Kind::Max | Kind::Min | Kind::Sum) => {
                if !std::mem::replace(&mut self.has_lengths, true) {
                    tabulate!(self.lengths, |cell| squared_length(x[cell], y[cell], z[cell]).sqrt());
                }
                *terms = self.lengths;
            }
            Reduction::Vector(Kind::Rms) => tabulate!(terms, |cell| squared_length(x[cell], y[cell], z[cell])),
            Reduction::Vector(Kind::RmsExp) => {
                tabulate!(terms, |cell| squared_length(exp(x[cell]), exp(y[cell]), exp(z[cell])))
            }
        }
    }
}

/// Keeps memory busy while a batch is worked on: the hardware fetches ahead only during the copy, and
/// asking for a whole batch at once stalls.
struct Ahead {
    fields: [*const f64; 3],
    is_vector: bool,
    cells: Range<usize>,
}

impl Ahead {
    /// Two lines of each field, so that a sum's calls cover a batch.
    #[inline(always)]
    fn fetch_some(&mut self) {
        for cell in [self.cells.start, self.cells.start + CELLS_PER_LINE] {
            prefetch(self.fields[0].wrapping_add(cell));
            if self.is_vector {
                prefetch(self.fields[1].wrapping_add(cell));
                prefetch(self.fields[2].wrapping_add(cell));
            }
        }
        self.cells.start += 2 * CELLS_PER_LINE;
    }

    /// Rows that lie far apart leave more between them than is worth fetching.
    #[inline(always)]
    fn fetch_rest(mut self) {
        let end = self.cells.end.min(self.cells.start + 2 * BATCH);
        while self.cells.start < end {
            self.fetch_some();
        }
    }
}

#[inline(always)]
fn square(value: f64) -> f64 {
    value * value
}

#[inline(always)]
fn squared_length(x: f64, y: f64, z: f64) -> f64 {
    (x * x + y * y) + z * z
}
