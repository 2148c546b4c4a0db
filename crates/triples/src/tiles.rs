//! The order of the triples, and the tiles in which they are computed and dealt to the ranks.
//!
//! The virtual orbitals are cut into blocks. A tile holds the triples of three blocks, with c slowest
//! and a fastest. Both depend on the shape alone, and so do the bits of each triple's energy.

use std::ops::Range;

use crate::Shape;
use crate::shape::triples_among;

/// The tiles of three runs of this many blocks follow each other, so that a streamed slice is used often.
const BLOCKS_PER_RUN: usize = 8;

/// Consecutive virtual orbitals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Block {
    pub start: usize,
    pub len: usize,
}

impl Block {
    pub fn range(self) -> Range<usize> {
        self.start..self.start + self.len
    }
}

/// The first `count` triples a ≤ b ≤ c of three blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    pub(crate) shape: Shape,
    pub(crate) blocks: [Block; 3],
    /// The number of its first triple in a full run.
    pub(crate) first: usize,
    pub(crate) count: usize,
}

impl Shape {
    /// The length of a block of virtual orbitals. A tile holds at most the cube of this many triples.
    pub fn tile_edge(self) -> usize {
        // A tile's products are six cubes of edge·No doubles. Small ones waste launches, and large ones
        // memory and the cache. Below an edge of four, the products grow too narrow.
        const USUAL_CUBE: usize = 320;
        const WIDEST_CUBE: usize = 400;
        const FEWEST_BLOCKS: usize = 8;
        (USUAL_CUBE / self.no).clamp(4, 16).min(WIDEST_CUBE / self.no).max(1).min(self.nv.div_ceil(FEWEST_BLOCKS))
    }
}

impl Tile {
    /// All triples of the blocks with these numbers.
    pub(crate) fn whole(shape: Shape, edge: usize, numbers: [usize; 3]) -> Self {
        let blocks = numbers.map(|number| Block { start: number * edge, len: edge.min(shape.nv - number * edge) });
        let [a, b, c] = blocks.map(|block| block.len);
        let count = match (numbers[0] == numbers[1], numbers[1] == numbers[2]) {
            (false, false) => a * b * c,
            (true, false) => a * (a + 1) / 2 * c,
            (false, true) => a * b * (b + 1) / 2,
            (true, true) => triples_among(a),
        };
        Self { shape, blocks, first: 0, count }
    }

    /// Whether a and b come from one block, and whether b and c do.
    pub(crate) fn ties(&self) -> [bool; 2] {
        [self.blocks[0] == self.blocks[1], self.blocks[1] == self.blocks[2]]
    }

    /// The blocks of the pair that leaves out a, b or c.
    pub(crate) fn pair_without(&self, role: usize) -> [Block; 2] {
        [[1, 2], [0, 2], [0, 1]][role].map(|other| self.blocks[other])
    }

    /// Each triple's places in its three blocks.
    pub(crate) fn places(&self) -> impl Iterator<Item = [usize; 3]> + use<> {
        let ([a_len, b_len, c_len], [ab_tied, bc_tied]) = (self.blocks.map(|block| block.len), self.ties());
        let pairs = (0..c_len).flat_map(move |c| (0..if bc_tied { c + 1 } else { b_len }).map(move |b| (b, c)));
        let all = pairs.flat_map(move |(b, c)| (0..if ab_tied { b + 1 } else { a_len }).map(move |a| [a, b, c]));
        all.filter(move |&[a, _, c]| !(ab_tied && bc_tied && a == c)).take(self.count)
    }

    /// The triple at these places.
    pub(crate) fn triple(&self, places: [usize; 3]) -> [usize; 3] {
        [0, 1, 2].map(|role| self.blocks[role].start + places[role])
    }

    /// The first `count` triples. Distinct blocks lose the orbitals that none of them has.
    fn cut(mut self, count: usize) -> Self {
        if count < self.count && self.ties() == [false; 2] {
            let [a, b, c] = &mut self.blocks;
            (a.len, b.len, c.len) = (a.len.min(count), b.len.min(count.div_ceil(a.len)), count.div_ceil(a.len * b.len));
        }
        Self { count: count.min(self.count), ..self }
    }
}

/// One rank's tiles among those of the first `triples` triples.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    pub shape: Shape,
    pub triples: usize,
    pub rank: usize,
    pub ranks: usize,
}

impl Plan {
    /// A tile belongs to the rank in whose equal part of the triples its middle lies.
    pub fn tiles(self) -> impl Iterator<Item = Tile> {
        let owner = move |tile: &Tile| {
            ((2 * tile.first + tile.count) as u128 * self.ranks as u128 / (2 * self.triples) as u128) as usize
        };
        let wanted = all_tiles(self.shape).take_while(move |tile| tile.first < self.triples);
        wanted
            .map(move |tile| tile.cut(self.triples - tile.first))
            .skip_while(move |tile| owner(tile) < self.rank)
            .take_while(move |tile| owner(tile) == self.rank)
    }

    /// The numbers of this rank's triples.
    pub fn own_triples(self) -> Range<usize> {
        self.tiles()
            .map(|tile| tile.first..tile.first + tile.count)
            .reduce(|so_far, next| so_far.start..next.end)
            .unwrap_or(0..0)
    }
}

/// Tiles of distinct blocks come first. The others share products among their triples, and would
/// flatter the rate of a run that stops early.
fn all_tiles(shape: Shape) -> impl Iterator<Item = Tile> {
    let edge = shape.tile_edge();
    let blocks = shape.nv.div_ceil(edge);
    let run = move |number: usize| number * BLOCKS_PER_RUN..blocks.min((number + 1) * BLOCKS_PER_RUN);
    let runs = blocks.div_ceil(BLOCKS_PER_RUN);
    let in_order = move || ascending([0..runs, 0..runs, 0..runs]).flat_map(move |runs| ascending(runs.map(run)));
    let is_distinct = |&[a, b, c]: &[usize; 3]| a < b && b < c;
    let numbers = in_order().filter(is_distinct).chain(in_order().filter(move |numbers| !is_distinct(numbers)));
    numbers.map(move |numbers| Tile::whole(shape, edge, numbers)).filter(|tile| tile.count > 0).scan(0, |next, tile| {
        let first = std::mem::replace(next, *next + tile.count);
        Some(Tile { first, ..tile })
    })
}

/// Every a ≤ b ≤ c from three ranges, with c slowest.
pub(crate) fn ascending([a, b, c]: [Range<usize>; 3]) -> impl Iterator<Item = [usize; 3]> {
    let pairs = c.flat_map(move |c| (b.start..b.end.min(c + 1)).map(move |b| (b, c)));
    pairs.flat_map(move |(b, c)| (a.start..a.end.min(b + 1)).map(move |a| [a, b, c]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn triples_of(shape: Shape, triples: usize, ranks: usize) -> Vec<[usize; 3]> {
        let tiles = (0..ranks).flat_map(|rank| Plan { shape, triples, rank, ranks }.tiles());
        tiles.flat_map(|tile| tile.places().map(move |places| tile.triple(places))).collect()
    }

    #[test]
    fn every_triple_is_dealt_once() {
        for (no, nv) in [(1, 1), (1, 2), (5, 19), (3, 41), (150, 37), (500, 18)] {
            let shape = Shape { no, nv };
            let mut dealt = triples_of(shape, shape.triples(), 5);
            dealt.sort_by_key(|&[a, b, c]| [c, b, a]);
            assert!(dealt.into_iter().eq(ascending([0..nv, 0..nv, 0..nv]).filter(|[a, _, c]| a != c)), "{shape}");
        }
    }

    #[test]
    fn a_short_run_is_the_start_of_the_full_one() {
        let shape = Shape { no: 5, nv: 19 };
        let all = triples_of(shape, shape.triples(), 1);
        for count in 0..all.len() {
            assert_eq!(triples_of(shape, count, 3), all[..count]);
        }
    }
}
