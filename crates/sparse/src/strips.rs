//! The layout that `auto` gives scattered rows on a GPU, whose L2 cache serves only so many lines of x a second.
//!
//! A strip is thousands of rows whose entries are stored by ascending column. So neighbouring threads
//! share lines, and the strips move through x together, which keeps their part of it in the cache.
//!
//! Every sum that `tree.rs` builds term by term is a running sum of one strip: one for each short row, and
//! 32 for each chunk of a longer one. Each gets its terms in order, so y has the bits of `csr`.

use std::collections::BTreeSet;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use rankproof_ranks::Partition;
use rayon::prelude::*;

use crate::Csr;
use crate::layout::NO_COLUMN;
use crate::tree::{self, CHUNK, LANES, SHORT_ROW};

/// The entries that a strip adds at once.
pub(crate) const ROUND: usize = 1024;
/// Strips with fewer entries share too few lines, and a short row can take 64 rounds however empty they are.
const FEWEST_FULL_ROUNDS: usize = 48;

/// Its running sums are those of its rows, then those of its chunks, which may be of any rows.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub(crate) struct Strip {
    first_row: u32,
    rows: u32,
    first_chunk: u32,
    chunks: u32,
    first_round: u32,
    rounds: u32,
}

/// Its chunks have consecutive numbers.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub(crate) struct LongRow {
    row: u32,
    first_chunk: u32,
    chunks: u32,
}

/// One strip's entries. No round has two terms of one sum, and one that is not full is padded.
#[derive(Default)]
pub(crate) struct Rounds {
    pub columns: Vec<u32>,
    pub sum_numbers: Vec<u16>,
    pub values: Vec<f64>,
}

pub(crate) struct Strips {
    pub strips: Vec<Strip>,
    pub rounds: Vec<Rounds>,
    /// The chunks, strip by strip.
    pub chunk_numbers: Vec<u32>,
    pub long_rows: Vec<LongRow>,
}

impl Strip {
    pub fn sums(&self) -> usize {
        self.rows as usize + LANES * self.chunks as usize
    }
}

impl Strips {
    /// For a GPU that works on so many strips at once, each with room for so many sums. There are none
    /// if CSR is as fast.
    pub fn new(rows: &Csr, at_once: usize, most_sums: usize) -> Option<Self> {
        let most_sums = most_sums.min(ROUND * LANES);
        let fills = |strips: usize| rows.entry_count() >= strips * FEWEST_FULL_ROUNDS * ROUND;
        if !fills(at_once) || !is_scattered(rows) {
            return None;
        }
        let (long_rows, chunks) = cut_long_rows(rows);
        // Strips with as many entries differ a little in their rows.
        let count = (rows.row_count() + LANES * chunks.len()).div_ceil(most_sums * 19 / 20).next_multiple_of(at_once);
        if !fills(count) {
            return None;
        }
        let dealt = deal_chunks(rows, &chunks, count);
        let mut strips = cut_strips(rows, &dealt, most_sums);
        let chunk_numbers = dealt.concat();
        let rounds: Vec<_> = strips
            .par_iter()
            .map(|strip| {
                let numbers = &chunk_numbers[strip.first_chunk as usize..][..strip.chunks as usize];
                Rounds::new(terms(rows, strip, numbers.iter().map(|&number| &chunks[number as usize])), strip.sums())
            })
            .collect();
        let mut first_round = 0;
        for (strip, rounds) in strips.iter_mut().zip(&rounds) {
            (strip.first_round, strip.rounds) = (first_round, (rounds.columns.len() / ROUND) as u32);
            first_round += strip.rounds;
        }
        Some(Self { strips, rounds, chunk_numbers, long_rows })
    }

    /// The least bytes that a product reads of strips of these rows.
    pub fn bytes(rows: &Csr) -> usize {
        14 * rows.entry_count()
    }
}

/// Whether most of the entries that a multiprocessor has under way in CSR need a line of x of their own.
fn is_scattered(rows: &Csr) -> bool {
    const UNDER_WAY: usize = 4096;
    const SAMPLES: usize = 32;
    const COLUMNS_PER_LINE: u32 = 16;
    let windows = rows.columns().as_chunks::<UNDER_WAY>().0.iter();
    let step = windows.len().div_ceil(SAMPLES).max(1);
    let sample = windows.step_by(step);
    let lines = sample
        .clone()
        .map(|window| window.iter().map(|column| column / COLUMNS_PER_LINE).collect::<BTreeSet<_>>().len());
    2 * lines.sum::<usize>() > UNDER_WAY * sample.len()
}

/// The row's entries, unless it is long.
fn short_entries(rows: &Csr, row: usize) -> Range<usize> {
    Some(rows.entries(row)).filter(|entries| entries.len() <= SHORT_ROW).unwrap_or_default()
}

/// The long rows, and the entries of each of their chunks.
fn cut_long_rows(rows: &Csr) -> (Vec<LongRow>, Vec<Range<usize>>) {
    let (mut long_rows, mut chunks) = (Vec::new(), Vec::new());
    for row in (0..rows.row_count()).filter(|&row| rows.entries(row).len() > SHORT_ROW) {
        let first_chunk = chunks.len() as u32;
        chunks.extend(tree::chunks(rows.entries(row)));
        long_rows.push(LongRow { row: row as u32, first_chunk, chunks: chunks.len() as u32 - first_chunk });
    }
    (long_rows, chunks)
}

/// The numbers of each strip's chunks: an equal share of the wide ones, and of the narrow ones that lie together.
fn deal_chunks(rows: &Csr, chunks: &[Range<usize>], count: usize) -> Vec<Vec<u32>> {
    let columns = |number: u32| &rows.columns()[chunks[number as usize].clone()];
    let (mut narrow, wide): (Vec<_>, Vec<_>) = (0..chunks.len() as u32).partition(|&number| {
        let columns = columns(number);
        columns.len() == CHUNK && ((columns[CHUNK - 1] - columns[0]) as usize) < rows.column_count() / 2
    });
    narrow.sort_by_cached_key(|&number| columns(number)[CHUNK / 2]);
    let [of_narrow, of_wide] = [&narrow, &wide].map(|kind| Partition::even(kind.len(), count));
    of_narrow.ranges().zip(of_wide.ranges()).map(|(first, second)| [&narrow[first], &wide[second]].concat()).collect()
}

/// Gives each share of chunks an equal share of the short rows' entries. Rows that it has no room for
/// get further strips.
fn cut_strips(rows: &Csr, dealt: &[Vec<u32>], most_sums: usize) -> Vec<Strip> {
    let total: usize = (0..rows.row_count()).map(|row| short_entries(rows, row).len() + 1).sum();
    let (mut strips, mut row, mut first_chunk, mut taken) = (Vec::new(), 0, 0, 0);
    while strips.len() < dealt.len() || row < rows.row_count() {
        let chunks = dealt.get(strips.len()).map_or(0, Vec::len) as u32;
        let mut strip = Strip { first_row: row as u32, first_chunk, chunks, ..Strip::zeroed() };
        // What one strip leaves is spread over those after it.
        let end = taken + (total - taken).div_ceil(dealt.len().saturating_sub(strips.len()).max(1));
        while taken < end && strip.sums() < most_sums {
            taken += short_entries(rows, row).len() + 1;
            (row, strip.rows) = (row + 1, strip.rows + 1);
        }
        first_chunk += chunks;
        strips.push(strip);
    }
    strips
}

/// The column, sum and value of each of a strip's entries.
fn terms<'a>(rows: &Csr, strip: &Strip, chunks: impl Iterator<Item = &'a Range<usize>>) -> Vec<(u32, u16, f64)> {
    let of_rows = (0..strip.rows as usize)
        .flat_map(|sum| short_entries(rows, strip.first_row as usize + sum).map(move |entry| (entry, sum)));
    let of_chunks = chunks
        .zip((strip.rows as usize..).step_by(LANES))
        .flat_map(|(chunk, first_sum)| chunk.clone().zip((first_sum..first_sum + LANES).cycle()));
    of_rows.chain(of_chunks).map(|(entry, sum)| (rows.columns()[entry], sum as u16, rows.values()[entry])).collect()
}

impl Rounds {
    /// Each term, by ascending column, goes into the first round with room that follows its sum's last.
    fn new(mut terms: Vec<(u32, u16, f64)>, sums: usize) -> Self {
        terms.sort_unstable_by_key(|&(column, ..)| column);
        let (mut rounds, mut filled, mut next_round) = (Self::default(), Vec::new(), vec![0; sums]);
        let with_room = |filled: &[usize], from| from + filled[from..].iter().take_while(|&&len| len == ROUND).count();
        let mut first_with_room = 0;
        for (column, sum, value) in terms {
            first_with_room = with_room(&filled, first_with_room);
            let round = with_room(&filled, first_with_room.max(next_round[usize::from(sum)]));
            if round == filled.len() {
                filled.push(0);
                rounds.columns.extend([NO_COLUMN; ROUND]);
                rounds.sum_numbers.extend([0; ROUND]);
                rounds.values.extend([0.0; ROUND]);
            }
            let slot = round * ROUND + filled[round];
            (rounds.columns[slot], rounds.sum_numbers[slot], rounds.values[slot]) = (column, sum, value);
            filled[round] += 1;
            next_round[usize::from(sum)] = round + 1;
        }
        rounds
    }
}

#[cfg(test)]
mod tests {
    use rankproof_numerics::Seeded;

    use super::*;
    use crate::tree::{row_sum, strided_sum};

    const MOST_SUMS: usize = 12_000;

    /// A row's columns are random, one in each of as many equal parts of `reach` columns.
    fn random_rows(count: usize, reach: usize, length: impl Fn(usize) -> usize + Sync) -> Csr {
        let fill = |row, columns: &mut [u32], values: &mut [f64]| {
            let (draws, part) = (Seeded::new(1, "rows").child(row), reach / columns.len().max(1));
            for (entry, (column, value)) in columns.iter_mut().zip(values).enumerate() {
                (*column, *value) = ((entry * part + draws.bits(entry) as usize % part) as u32, draws.real(entry));
            }
        };
        Csr::from_rows(count, reach, length, fill).unwrap()
    }

    /// What `strips.cu` does. It panics where two threads would add to one sum.
    fn multiply(layout: &Strips, x: impl Fn(u32) -> f64) -> Vec<f64> {
        let (mut y, mut chunk_sums) = (Vec::new(), vec![f64::NAN; layout.chunk_numbers.len()]);
        for (strip, rounds) in layout.strips.iter().zip(&layout.rounds) {
            assert!(strip.sums() <= MOST_SUMS && strip.first_row as usize == y.len());
            let (mut sums, mut last_round) = (vec![0.0; strip.sums()], vec![None; strip.sums()]);
            for slot in (0..strip.rounds as usize * ROUND).filter(|&slot| rounds.columns[slot] != NO_COLUMN) {
                let sum = usize::from(rounds.sum_numbers[slot]);
                assert_ne!(last_round[sum].replace(slot / ROUND), Some(slot / ROUND));
                sums[sum] += rounds.values[slot] * x(rounds.columns[slot]);
            }
            let (of_rows, of_chunks) = sums.split_at(strip.rows as usize);
            y.extend(of_rows);
            for (lanes, &number) in of_chunks.chunks(LANES).zip(&layout.chunk_numbers[strip.first_chunk as usize..]) {
                chunk_sums[number as usize] = strided_sum(LANES, |lane| lanes[lane]);
            }
        }
        for row in &layout.long_rows {
            let own = &chunk_sums[row.first_chunk as usize..];
            y[row.row as usize] = strided_sum(row.chunks as usize, |chunk| own[chunk]);
        }
        y
    }

    #[test]
    fn strips_give_the_bits_of_csr() {
        const LENGTHS: [usize; 12] = [0, 1, 2, 7, 33, 64, 65, 255, 256, 257, 600, 9001];
        let ragged = random_rows(1201, 1 << 20, |row| LENGTHS[row % LENGTHS.len()]);
        let falling = random_rows(60_001, 1 << 20, |row| 64 >> (row / 6000));
        let only_long = random_rows(3, 1 << 22, |_| 100_003);
        let x = |column| Seeded::new(1, "x").real(column as usize);
        for rows in [ragged, falling, only_long] {
            let y = multiply(&Strips::new(&rows, 3, MOST_SUMS).unwrap(), x);
            let in_tree =
                |(columns, values): (&[u32], &[f64])| row_sum(columns.len(), |entry| values[entry] * x(columns[entry]));
            assert!(y.into_iter().eq((0..rows.row_count()).map(|row| in_tree(rows.row(row)))));
        }
    }

    #[test]
    fn rows_that_are_few_nearly_empty_or_near_each_other_stay_csr() {
        for (count, reach, length) in [(1000, 1 << 20, 9), (200_000, 1 << 20, 1), (50_000, 20_000, 9)] {
            assert!(Strips::new(&random_rows(count, reach, |_| length), 3, MOST_SUMS).is_none());
        }
    }
}
