use std::sync::{Arc, Mutex};
use std::time::Instant;

use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::{Accum, Mat, MatMut, MatRef, Par};
use rankproof_numerics::{BackendError, Host, Memory, threads};

use crate::Op;
use crate::items::Items;
use crate::plan::Plan;
use crate::worker::{Mode, Supply, Worker, lock};

/// Items are stacked into one tall matrix of about this many rows, which pay for packing R.
const CHUNK_ROWS: usize = 1024;
/// A chunk of narrow items is worth a turn at the queue from this many elements on.
const LEAST_CHUNK_LEN: usize = 1 << 15;

/// What one CPU thread needs to multiply, with faer.
pub(crate) struct Cpu {
    plan: Plan,
    /// L and R.
    operators: Arc<[Vec<f64>; 2]>,
    chunk_items: usize,
    space: Mutex<Space>,
}

struct Space {
    intermediate: Vec<f64>,
    /// Its lower triangle counts.
    s: Vec<f64>,
    /// What the next term does to `s`. Replacing it spares a pass to clear it.
    next_term: Accum,
}

impl Cpu {
    pub fn new(plan: Plan, operators: Arc<[Vec<f64>; 2]>) -> Result<Self, BackendError> {
        let chunk_items = plan.items_in((CHUNK_ROWS * plan.x).max(LEAST_CHUNK_LEN));
        let space = Space {
            intermediate: Host.zeros(chunk_items * plan.intermediate_len())?,
            s: Host.zeros(plan.sum_len())?,
            next_term: Accum::Replace,
        };
        Ok(Self { plan, operators, chunk_items, space: Mutex::new(space) })
    }

    fn compute(&self, items: Items, space: &mut Space, par: Par) {
        let (Plan { op, p, n, x, y }, [left, right]) = (self.plan, &*self.operators);
        let intermediate = &mut space.intermediate[..items.count * p * x];
        let multiply = |a: &[f64], b: &[f64], c: &mut [f64], inner: usize, columns: usize| {
            matmul(view_mut(c, columns), Accum::Replace, view(a, inner), view(b, columns), 1.0, par);
        };
        match op {
            Op::Right if items.matrices.is_empty() => {
                intermediate.copy_from_slice(items.results);
                multiply(intermediate, right, items.results, x, y);
            }
            Op::Right => multiply(items.matrices, right, items.results, x, y),
            Op::LeftRight => {
                for (item, product) in items.input().chunks(n * x).zip(intermediate.chunks_mut(p * x)) {
                    multiply(left, item, product, n, x);
                }
                multiply(intermediate, right, items.results, x, y);
            }
            Op::Gram => {
                for ((weighted, row), weight) in
                    intermediate.chunks_mut(x).zip(items.matrices.chunks(x)).zip(items.weights)
                {
                    weighted.iter_mut().zip(row).for_each(|(weighted, value)| *weighted = weight * value);
                }
                triangular::matmul(
                    view_mut(&mut space.s, x),
                    BlockStructure::TriangularLower,
                    std::mem::replace(&mut space.next_term, Accum::Add),
                    view(items.matrices, x).transpose(),
                    BlockStructure::Rectangular,
                    view(intermediate, x),
                    BlockStructure::Rectangular,
                    1.0,
                    par,
                );
            }
        }
    }
}

impl Worker for Cpu {
    fn drain(&self, supply: Supply, threads: usize) -> Result<(), BackendError> {
        let (space, par) = (&mut *lock(&self.space), if threads > 1 { Par::rayon(threads) } else { Par::Seq });
        while let Some(items) = supply(self.chunk_items) {
            self.compute(items, space, par);
        }
        Ok(())
    }

    fn reads_a_triangle(&self) -> bool {
        true
    }

    fn read_sum(&self, s: &mut [f64], mode: Mode) -> Result<(), BackendError> {
        let (x, own) = (self.plan.x, &lock(&self.space).s);
        threads::for_pieces(s, threads::LIGHT_WORK.next_multiple_of(x), |first, rows| {
            for (values, row) in rows.chunks_mut(x).zip(first / x..) {
                mode.store(&own[row * x..][..=row], &mut values[..=row]);
            }
        });
        Ok(())
    }

    #[cfg(feature = "suite")]
    fn poison(&self) -> Result<(), BackendError> {
        let Space { intermediate, s, .. } = &mut *lock(&self.space);
        Host.fill(intermediate, f64::NAN).and(Host.fill(s, f64::NAN))
    }

    fn clear_sum(&self) -> Result<(), BackendError> {
        lock(&self.space).next_term = Accum::Replace;
        Ok(())
    }
}

fn view(values: &[f64], columns: usize) -> MatRef<'_, f64> {
    MatRef::from_row_major_slice(values, values.len() / columns, columns)
}

fn view_mut(values: &mut [f64], columns: usize) -> MatMut<'_, f64> {
    let rows = values.len() / columns;
    MatMut::from_row_major_slice_mut(values, rows, columns)
}

/// Copies the lower triangle of a square matrix onto its upper one.
pub(crate) fn mirror(s: &mut [f64], order: usize) {
    mirror_view(view_mut(s, order));
}

/// Halving keeps what is read and what is written in the cache.
fn mirror_view(s: MatMut<f64>) {
    let order = s.nrows();
    if order > 1 {
        let (top, upper, lower, bottom) = s.split_at_mut(order / 2, order / 2);
        let diagonal = move || both(order, || mirror_view(top), || mirror_view(bottom));
        both(order, diagonal, || transpose(lower.as_ref(), upper));
    }
}

fn transpose(from: MatRef<f64>, mut to: MatMut<f64>) {
    const TILE: usize = 32;
    let (rows, columns) = to.shape();
    if rows.max(columns) <= TILE {
        return to.copy_from(from.transpose());
    }
    let (from, to) = if rows > columns {
        (from.split_at_col(rows / 2), to.split_at_row_mut(rows / 2))
    } else {
        (from.split_at_row(columns / 2), to.split_at_col_mut(columns / 2))
    };
    both(rows.min(columns), || transpose(from.0, to.0), || transpose(from.1, to.1));
}

/// On two threads, if the parts of a matrix of this order are worth that.
fn both(order: usize, first: impl FnOnce() + Send, second: impl FnOnce() + Send) {
    if order * order >= threads::LIGHT_WORK {
        rayon::join(first, second);
    } else {
        first();
        second();
    }
}

/// The time of one item on one thread, from a small product now. It is doubled, because busy threads
/// share cores and caches.
pub(crate) fn guess_seconds(plan: &Plan) -> f64 {
    const ORDER: usize = 96;
    let (a, mut c) = (Mat::full(ORDER, ORDER, 0.7), Mat::zeros(ORDER, ORDER));
    let attempt = |_| {
        let start = Instant::now();
        matmul(&mut c, Accum::Replace, &a, &a, 1.0, Par::Seq);
        start.elapsed().as_secs_f64()
    };
    let seconds_per_flop = (0..5).map(attempt).fold(f64::INFINITY, f64::min) / (2 * ORDER.pow(3)) as f64;
    let share_computed = if plan.op == Op::Gram { 0.5 } else { 1.0 };
    2.0 * seconds_per_flop * share_computed * plan.flops()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lower_triangle_is_mirrored() {
        for order in [1, 2, 67, 300] {
            let mut s: Vec<f64> = (0..order * order).map(|index| index as f64).collect();
            mirror(&mut s, order);
            let lower = |index: usize| (index / order).max(index % order) * order + (index / order).min(index % order);
            assert!(s.iter().enumerate().all(|(index, &value)| value == lower(index) as f64));
        }
    }
}
