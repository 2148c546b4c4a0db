use std::ops::Range;

use rankproof_numerics::threads::{self, DOUBLES_PER_LINE, LIGHT_WORK, prefetch, prefetch_doubles, vectorized};
use rankproof_numerics::{Accumulator, Host, Peak};
use rankproof_ranks::Tally;

use crate::block::{Run, Runs};
use crate::kernels::{check_lengths, join};
use crate::{Block, Error, Kernels, Kind, Reduction, Rescale, exp};

const BATCH: usize = Accumulator::BATCH;
/// The cells between two calls to fetch ahead.
const STEP: usize = Accumulator::STEP;
/// In elements.
const PREFETCH_DISTANCE: usize = 2 * BATCH;
type Cells = [f64; BATCH];

/// Kernels on the caller's rayon pool, with the CPU's widest SIMD.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cpu;

impl Kernels for Cpu {
    type Memory = Host;

    fn memory(&self) -> &Host {
        &Host
    }

    fn one(&self, reduction: Reduction, block: &Block, fields: [&[f64]; 3]) -> Result<Tally, Error> {
        tally_one(reduction, None, block, fields)
    }

    fn rescaled(
        &self,
        reduction: Reduction,
        rescale: Rescale,
        block: &Block,
        fields: [&[f64]; 3],
    ) -> Result<Tally, Error> {
        tally_one(reduction, Some(rescale), block, fields)
    }

    fn all(&self, block: &Block, fields: [&[f64]; 3]) -> Result<[Tally; 10], Error> {
        check_lengths(block, fields)?;
        Ok(over_pieces(
            block,
            fields.len(),
            #[inline(always)]
            |runs| tally_runs(Reduction::ALL, None, runs, &fields),
        ))
    }
}

fn tally_one(
    reduction: Reduction,
    rescale: Option<Rescale>,
    block: &Block,
    fields: [&[f64]; 3],
) -> Result<Tally, Error> {
    check_lengths(block, fields)?;
    let fields = &fields[..reduction.components()];
    let rows_fill_lines = block.strides[2] == 1 && block.extents[2] >= DOUBLES_PER_LINE;
    let [tally] = over_pieces(
        block,
        fields.len(),
        #[inline(always)]
        |runs| match reduction {
            Reduction::Scalar(Kind::Max) if rows_fill_lines => [extreme(runs, fields[0], |cell| cell)],
            Reduction::Scalar(Kind::Min) if rows_fill_lines => [extreme(runs, fields[0], |cell| -cell)],
            _ => tally_runs([reduction], rescale, runs, fields),
        },
    );
    Ok(tally)
}

fn over_pieces<const N: usize>(
    block: &Block,
    components: usize,
    tally: impl Fn(Runs) -> [Tally; N] + Sync,
) -> [Tally; N] {
    let of_piece = |cells: Range<usize>| {
        vectorized(
            #[inline(always)]
            || tally(block.runs(cells)),
        )
    };
    threads::fold(block.cells(), LIGHT_WORK / components, of_piece, join)
}

/// A cell may count twice towards an extreme, so rows need no copy: their last line overlaps the one before.
#[inline(always)]
fn extreme(mut runs: Runs, field: &[f64], term: impl Fn(f64) -> f64) -> Tally {
    let mut keys = [Peak::NONE.0; DOUBLES_PER_LINE];
    let mut raise = |line: &[f64; DOUBLES_PER_LINE]| raise_lanes(&mut keys, |lane| term(line[lane]));
    while let Some(Run { first, len, stride }) = runs.next(usize::MAX) {
        if stride == 1
            && let row = &field[first..][..len]
            && let Some(last) = row.last_chunk()
        {
            for line in row[..len - 1].as_chunks().0 {
                prefetch(line.as_ptr().wrapping_add(PREFETCH_DISTANCE));
                raise(line);
            }
            raise(last);
        } else {
            for start in (0..len).step_by(DOUBLES_PER_LINE) {
                raise(&std::array::from_fn(|lane| field[first + (start + lane).min(len - 1) * stride]));
            }
        }
    }
    Tally { peak: keys.into_iter().map(Peak).fold(Peak::NONE, Peak::max), ..Tally::default() }
}

#[inline(always)]
fn tally_runs<const N: usize>(
    reductions: [Reduction; N],
    rescale: Option<Rescale>,
    mut runs: Runs,
    fields: &[&[f64]],
) -> [Tally; N] {
    let mut running = reductions.map(|_| (Accumulator::default(), Peak::NONE));
    let mut copies = Copies([[0.0; BATCH]; 3]);
    let starts = [0, 1, 2].map(|field| fields[field % fields.len()].as_ptr());
    while let Some(Batch { components, len, ahead }) = copies.next_batch(&mut runs, fields) {
        let rescaled;
        let [x, y, z] = match rescale {
            None => components,
            Some(rescale) => {
                rescaled = components.map(|cells| cells.map(|cell| rescale.apply(cell)));
                rescaled.each_ref()
            }
        };
        let mut ahead = Ahead { fields: starts, is_vector: fields.len() > 1, cells: ahead };
        for (&reduction, (sum, peak)) in reductions.iter().zip(&mut running) {
            macro_rules! add {
                (|$cell:ident| $term:expr) => {
                    sum.add(
                        len,
                        #[inline(always)]
                        |$cell| $term,
                        #[inline(always)]
                        || ahead.fetch_some(),
                    )
                };
            }
            macro_rules! raise {
                (|$cell:ident| $term:expr) => {
                    *peak = highest(
                        *peak,
                        len,
                        #[inline(always)]
                        |$cell| $term,
                        &mut ahead,
                    )
                };
            }
            match reduction {
                Reduction::Scalar(Kind::Max) => raise!(|i| x[i]),
                Reduction::Scalar(Kind::Min) => raise!(|i| -x[i]),
                Reduction::Scalar(Kind::Rms) => add!(|i| square(x[i])),
                Reduction::Scalar(Kind::RmsExp) => add!(|i| square(exp(x[i]))),
                Reduction::Scalar(Kind::Sum) => add!(|i| x[i]),
                Reduction::Vector(Kind::Max) => raise!(|i| squared_length(x[i], y[i], z[i])),
                Reduction::Vector(Kind::Min) => raise!(|i| -squared_length(x[i], y[i], z[i])),
                Reduction::Vector(Kind::Rms) => add!(|i| squared_length(x[i], y[i], z[i])),
                Reduction::Vector(Kind::RmsExp) => add!(|i| squared_length(exp(x[i]), exp(y[i]), exp(z[i]))),
                Reduction::Vector(Kind::Sum) => add!(|i| squared_length(x[i], y[i], z[i]).sqrt()),
            }
        }
        ahead.fetch_rest();
    }
    let mut tallies = running.map(|(sum, peak)| Tally { sum: sum.finish(), peak });
    // A root keeps the order of its arguments, so only the extreme needs one.
    for (_, Tally { peak, .. }) in
        reductions.iter().zip(&mut tallies).filter(|(reduction, _)| reduction.components() == 3)
    {
        *peak = Peak::of(peak.value().abs().sqrt().copysign(peak.value()));
    }
    tallies
}

#[inline(always)]
fn highest(so_far: Peak, count: usize, term: impl Fn(usize) -> f64, ahead: &mut Ahead) -> Peak {
    let (mut keys, whole) = ([so_far.0; DOUBLES_PER_LINE], count / STEP * STEP);
    // The `map` changes no value. It shows the compiler that a step lies within a batch.
    for first in (0..whole).step_by(STEP).map(|first| first % BATCH / STEP * STEP) {
        for line in 0..STEP / DOUBLES_PER_LINE {
            raise_lanes(&mut keys, |lane| term(first + line * DOUBLES_PER_LINE + lane));
        }
        ahead.fetch_some();
    }
    Peak((whole..count).map(|index| Peak::of(term(index)).0).chain(keys).fold(so_far.0, i64::max))
}

/// Keeps the [`Peak`] of each SIMD lane.
#[inline(always)]
fn raise_lanes(keys: &mut [i64; DOUBLES_PER_LINE], term: impl Fn(usize) -> f64) {
    for (lane, key) in keys.iter_mut().enumerate() {
        *key = Peak::of(term(lane)).0.max(*key);
    }
}

/// The first `len` cells of each component count.
struct Batch<'a> {
    components: [&'a Cells; 3],
    len: usize,
    /// The places that are worth fetching now.
    ahead: Range<usize>,
}

/// Room for cells that are copied out of their rows, so that short rows fill the SIMD lanes too.
#[repr(align(64))]
struct Copies([Cells; 3]);

impl Copies {
    #[inline(always)]
    fn next_batch<'a>(&'a mut self, runs: &mut Runs, fields: &[&'a [f64]]) -> Option<Batch<'a>> {
        let mut run = runs.next(BATCH)?;
        let first_ahead = run.first + PREFETCH_DISTANCE;
        if (run.len, run.stride) == (BATCH, 1) {
            let cells = |field: usize| {
                fields[field.min(fields.len() - 1)][run.first..].first_chunk().expect("the run lies in the field")
            };
            return Some(Batch {
                components: [cells(0), cells(1), cells(2)],
                len: BATCH,
                ahead: first_ahead..first_ahead + BATCH,
            });
        }
        let mut len = 0;
        loop {
            for (copy, field) in self.0.iter_mut().zip(fields) {
                copy_run(field, run, &mut copy[len..][..run.len]);
            }
            len += run.len;
            let Some(next) = runs.next(BATCH - len) else { break };
            run = next;
        }
        let end = if run.stride == 1 { run.first + run.len + PREFETCH_DISTANCE } else { 0 };
        Some(Batch { components: self.0.each_ref(), len, ahead: first_ahead..end })
    }
}

#[inline(always)]
fn copy_run(field: &[f64], Run { first, len, stride }: Run, cells: &mut [f64]) {
    if stride == 1 && len >= DOUBLES_PER_LINE {
        // The last line overlaps the one before. A call of `memcpy` would take longer than a short row does.
        let from = &field[first..][..len];
        for start in (0..len).step_by(DOUBLES_PER_LINE).map(|start| start.min(len - DOUBLES_PER_LINE)) {
            cells[start..][..DOUBLES_PER_LINE].copy_from_slice(&from[start..][..DOUBLES_PER_LINE]);
        }
    } else {
        cells.iter_mut().enumerate().for_each(|(step, cell)| *cell = field[first + step * stride]);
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
    #[inline(always)]
    fn fetch_some(&mut self) {
        prefetch_doubles(self.fields[0].wrapping_add(self.cells.start), STEP);
        if self.is_vector {
            prefetch_doubles(self.fields[1].wrapping_add(self.cells.start), STEP);
            prefetch_doubles(self.fields[2].wrapping_add(self.cells.start), STEP);
        }
        self.cells.start += STEP;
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
