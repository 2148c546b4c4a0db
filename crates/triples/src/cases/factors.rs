//! The singles, pairs and triples of a tile, as the checks go through them.

use ndarray::Array3;
use rankproof_ranks::deadline;
use rayon::prelude::*;

use crate::tiles::Tile;
use crate::{Inputs, Shape, Tensor, Terms};

/// Each X of `products.rs` is a sum over the terms of a single times those of a pair.
#[derive(Clone, Copy)]
pub(super) struct Factors<'a> {
    pub inputs: &'a dyn Inputs,
    pub shape: Shape,
    pub terms: Terms,
}

impl Factors<'_> {
    /// `map` of t2[p,e,x,y] for each e, then of −v_hhhp[y,x,l,p] for each l, with y fastest.
    pub fn of_single<T: Send>(&self, p: usize, map: impl Fn(&[f64]) -> T + Sync) -> Vec<T> {
        self.terms.kinds().iter().flat_map(|&kind| self.of_kind(p, kind, &map)).collect()
    }

    /// A few terms are read at a time, and so stay in the cache.
    fn of_kind<T: Send>(&self, p: usize, kind: Terms, map: &(impl Fn(&[f64]) -> T + Sync)) -> Vec<T> {
        const ELEMENTS_AT_ONCE: usize = 1 << 14;
        let (no, count) = (self.shape.no, kind.count(self.shape));
        let step = ELEMENTS_AT_ONCE.div_ceil(no * no);
        let from = |first: usize| {
            let terms = first..count.min(first + step);
            let values = if kind == Terms::Particles {
                self.inputs.read(Tensor::T2, &[p..p + 1, terms, 0..no, 0..no])
            } else {
                let shape = [no, no, terms.len()];
                let values = self.inputs.read(Tensor::VHhhp, &[0..no, 0..no, terms, p..p + 1]);
                let values = Array3::from_shape_vec(shape, values).expect("the block was read whole");
                values.t().iter().map(|value| -value).collect()
            };
            deadline::progress();
            values.chunks(no * no).map(map).collect::<Vec<_>>()
        };
        (0..count).into_par_iter().step_by(step).flat_map_iter(from).collect()
    }

    /// v_ppph[q,r,e,z] for each e, then t2[q,r,l,z] for each l, with z fastest.
    pub fn of_pair(&self, q: usize, r: usize) -> Vec<f64> {
        let no = self.shape.no;
        let mut values = vec![0.0; self.terms.count(self.shape) * no];
        let mut rest = &mut values[..];
        for &kind in self.terms.kinds() {
            let (tensor, count) =
                (if kind == Terms::Holes { Tensor::T2 } else { Tensor::VPpph }, kind.count(self.shape));
            let part = rest.split_off_mut(..count * no).expect("the kinds make up the terms");
            self.inputs.read_into(tensor, &[q..q + 1, r..r + 1, 0..count, 0..no], part);
        }
        values
    }
}

impl Tile {
    /// `value(number in the tile, [a, b, c])` for each triple, on all threads.
    pub(super) fn map_triples<T: Send>(&self, value: impl Fn(usize, [usize; 3]) -> T + Sync) -> Vec<T> {
        let triples: Vec<_> = self.places().map(|places| self.triple(places)).collect();
        triples.into_par_iter().enumerate().map(|(number, triple)| value(number, triple)).collect()
    }

    /// `value` of each pair of orbitals in these two roles, on all threads.
    pub(super) fn map_pairs<T: Send>(&self, roles: [usize; 2], value: impl Fn(usize, usize) -> T + Sync) -> Vec<T> {
        let [left, right] = roles.map(|role| self.blocks[role]);
        let of_pair = |pair| value(left.start + pair / right.len, right.start + pair % right.len);
        (0..left.len * right.len).into_par_iter().map(of_pair).collect()
    }

    /// Where [`map_pairs`](Self::map_pairs) has the pair of `triple`.
    pub(super) fn place_of_pair(&self, [q, r]: [usize; 2], triple: [usize; 3]) -> usize {
        (triple[q] - self.blocks[q].start) * self.blocks[r].len + triple[r] - self.blocks[r].start
    }
}
