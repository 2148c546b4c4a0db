//! Cuts rows into the tiles of `rows.cu`: the work of one warp each.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use rankproof_gpu::WARP;

use super::MANY_ROWS;
use crate::Csr;
use crate::tree::{self, CHUNK};

const TILE_ROWS: usize = 128;

/// Whole rows, or with no `rows` a chunk of the long row whose number is `first_row`.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub(super) struct Tile {
    first_entry: u64,
    first_row: u32,
    rows: u16,
    entries: u16,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub(super) struct LongRow {
    row: u32,
    /// The low half of it.
    first_entry: u32,
    first_sum: u32,
    chunks: u32,
    /// The kernel counts here, and leaves it at zero.
    finished_chunks: u32,
}

pub(super) struct Tiling {
    /// The chunks come first, because their rows take longest.
    pub tiles: Vec<Tile>,
    pub chunk_count: usize,
    pub long_rows: Vec<LongRow>,
}

impl Tiling {
    /// Tiles that cover exactly the rows that are `wanted`.
    pub fn new(rows: &Csr, wanted: impl Fn(usize) -> bool) -> Self {
        let (mut chunks, mut whole, mut long_rows) = (Vec::new(), Vec::new(), Vec::new());
        let offsets = rows.offsets();
        let tile = |first_row: usize, rows: usize, entries: Range<usize>| Tile {
            first_entry: entries.start as u64,
            first_row: first_row as u32,
            rows: rows as u16,
            entries: entries.len() as u16,
        };
        // A small matrix leaves most of the GPU idle, so no warp should take a second round of rows.
        let tile_rows = if rows.row_count() < MANY_ROWS { WARP } else { TILE_ROWS };
        let mut first = 0;
        while first < rows.row_count() {
            let candidates = (first..rows.row_count()).take(tile_rows);
            let fitting =
                candidates.take_while(|&row| wanted(row) && offsets[row + 1] - offsets[first] <= CHUNK).count();
            // A few rows past a whole warp's would cost it another round.
            let count = if fitting > WARP { fitting / WARP * WARP } else { fitting };
            if count > 0 {
                whole.push(tile(first, count, offsets[first]..offsets[first + count]));
            } else if wanted(first) {
                let (entries, first_sum) = (rows.entries(first), chunks.len());
                chunks.extend(tree::chunks(entries.clone()).map(|chunk| tile(long_rows.len(), 0, chunk)));
                long_rows.push(LongRow {
                    row: first as u32,
                    first_entry: entries.start as u32,
                    first_sum: first_sum as u32,
                    chunks: (chunks.len() - first_sum) as u32,
                    finished_chunks: 0,
                });
            }
            first += count.max(1);
        }
        let chunk_count = chunks.len();
        // Warps that run together then read the same part of x, which stays in the cache.
        chunks.sort_by_cached_key(|chunk| rows.columns()[chunk.first_entry as usize + usize::from(chunk.entries) / 2]);
        chunks.append(&mut whole);
        Self { tiles: chunks, chunk_count, long_rows }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_rows_become_chunks_and_unwanted_rows_are_left_out() {
        let lengths = [200, 56, 1, 300, 7, 0];
        let rows = Csr::from_rows(6, 300, |row| lengths[row], |_, _, _| {}).unwrap();
        let tiling = Tiling::new(&rows, |row| row != 4);
        let tiles: Vec<_> = tiling.tiles.iter().map(|tile| (tile.first_row, tile.rows, tile.entries)).collect();
        assert_eq!(tiles, [(0, 0, 256), (0, 0, 44), (0, 2, 256), (2, 1, 1), (5, 1, 0)]);
        assert_eq!(
            tiling.long_rows,
            [LongRow { row: 3, first_entry: 257, first_sum: 0, chunks: 2, finished_chunks: 0 }]
        );
    }
}
