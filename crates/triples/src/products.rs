//! The twelve products of a triple as six, and those of a tile as three.
//!
//! Let p, q, r be a, b, c in any order, and x, y, z their partners among i, j, k. Then W is the sum
//! over the six orders of
//!
//! ```text
//! X[p,q,r](x,y,z) = Σₑ t2[p,e,x,y]·v_ppph[q,r,e,z] − Σₗ v_hhhp[y,x,l,p]·t2[q,r,l,z].
//! ```
//!
//! The left factors are the slice of the single p: No² rows of Nv + No terms. The right ones are the
//! slice of the pair (q, r): No rows. So a block's singles times the pairs of two other blocks, in
//! both orders, is one wide matrix product.

use crate::Shape;
use crate::tiles::Tile;

/// Which of the twelve products are computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Terms {
    /// The six sums over an occupied orbital.
    Holes,
    /// The six sums over a virtual orbital.
    Particles,
    /// All twelve.
    Both,
}

impl Terms {
    /// The flops of one triple: 12·No³·(No + Nv) for both.
    pub fn flops(self, shape: Shape) -> u64 {
        12 * (shape.cube() * self.count(shape)) as u64
    }

    /// The terms in an element of one X.
    pub(crate) fn count(self, Shape { no, nv }: Shape) -> usize {
        match self {
            Self::Holes => no,
            Self::Particles => nv,
            Self::Both => no + nv,
        }
    }

    /// Holes, particles, or each in turn.
    pub(crate) fn kinds(self) -> &'static [Self] {
        match self {
            Self::Holes => &[Self::Holes],
            Self::Particles => &[Self::Particles],
            Self::Both => &[Self::Particles, Self::Holes],
        }
    }
}

/// The orders of three things, lexicographically. As roles, 0, 1 and 2 stand for a, b and c.
pub(crate) const ORDERS: [[usize; 3]; 6] = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];

/// Columns and slices start on a cache line of the GPU: a multiple of this many doubles.
pub(crate) const ALIGNMENT: usize = 16;

/// A column-major product of the singles in one role with the pairs in the other two.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Matrix {
    pub role: usize,
    pub start: usize,
    pub rows: usize,
    pub columns: usize,
    pub leading: usize,
}

impl Matrix {
    pub fn end(&self) -> usize {
        self.start + self.columns * self.leading
    }
}

/// Where one order's X lies, for any triple of a tile.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Product {
    pub start: usize,
    /// The distance to the next a, b and c.
    pub strides: [usize; 3],
    /// X(x,y,z) lies x·No + y + z·`leading` further on.
    pub leading: usize,
}

impl Product {
    pub fn start_for(&self, places: [usize; 3]) -> usize {
        self.start + (0..3).map(|role| places[role] * self.strides[role]).sum::<usize>()
    }
}

impl Shape {
    /// The doubles that hold the products of any tile.
    pub(crate) fn products_len(self) -> usize {
        let edge = self.tile_edge();
        6 * edge * edge * self.no * (edge * self.no * self.no).next_multiple_of(ALIGNMENT)
    }
}

impl Tile {
    /// The distinct matrices, one after the other. A role that is tied to the one before adds none.
    pub(crate) fn matrices(&self) -> impl Iterator<Item = Matrix> + use<> {
        let all = self.matrix_of_each_role();
        (0..3).filter(move |&role| all[role].role == role).map(move |role| all[role])
    }

    fn matrix_of_each_role(&self) -> [Matrix; 3] {
        let no = self.shape.no;
        let after = |role: usize, start| {
            let (rows, [q, r]) = (self.blocks[role].len * no * no, self.pair_without(role));
            let columns = if q == r { 1 } else { 2 } * q.len * r.len * no;
            Matrix { role, start, rows, columns, leading: rows.next_multiple_of(ALIGNMENT) }
        };
        let [ab_tied, bc_tied] = self.ties();
        let a = after(0, 0);
        let b = if ab_tied { a } else { after(1, a.end()) };
        [a, b, if bc_tied { b } else { after(2, b.end()) }]
    }

    /// The doubles that its products span.
    pub(crate) fn products_len(&self) -> usize {
        self.matrix_of_each_role()[2].end()
    }

    /// The number of a pair among those of its two blocks: first the ascending ones, then the others.
    pub(crate) fn pair_number(&self, [q, r]: [usize; 2], places: [usize; 3]) -> usize {
        let (left, right) = (self.blocks[q], self.blocks[r]);
        let before = if left.start > right.start { left.len * right.len } else { 0 };
        before + places[q] * right.len + places[r]
    }

    /// The product of each of the [`ORDERS`].
    pub(crate) fn products(&self) -> [Product; 6] {
        let (no, matrices) = (self.shape.no, self.matrix_of_each_role());
        ORDERS.map(|[p, q, r]| {
            let Matrix { start, leading, .. } = matrices[p];
            let mut strides = [0; 3];
            (strides[p], strides[q], strides[r]) = (no * no, self.blocks[r].len * no * leading, no * leading);
            Product { start: start + self.pair_number([q, r], [0; 3]) * no * leading, strides, leading }
        })
    }
}
