//! Checks the W of generated reals, one plane at a time.
//!
//! For random v and w, Σ vⱼ·wₖ·W(i,j,k) follows from the slices for each i. A plane has No times fewer
//! rounding errors than a triple to hide a wrong element in. The plane of a tile that stands out most is
//! then held against the reference element by element, where the bound is No times tighter still.

use std::collections::HashMap;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis};
use rankproof_numerics::bounds::share_of_bound;
use rankproof_numerics::projection::real_weight;
use rankproof_numerics::{Analysis, Comparison, Host, Memory, Seeded};
use rayon::prelude::*;

use super::factors::Factors;
use crate::products::ORDERS;
use crate::reference::{self, Bounded};
use crate::tiles::Tile;

/// Rounding rarely takes more of a plane's bound. This only decides whether to look closer, never the verdict.
const SUSPICIOUS_SHARE: f64 = 0.02;
const SHORT_SUM: usize = 32;
/// Tiles come in runs that share their singles. So many tiles' worth are kept.
const TILES_OF_SINGLES: usize = 16;

pub(super) struct PlaneProjector<'a> {
    factors: Factors<'a>,
    /// For j and k.
    weights: [Array1<f64>; 2],
    /// By orbital and role, for each of the two orders that start with that role: a row for each term,
    /// with a column for each i, or one column if i belongs to the pair.
    singles: HashMap<(usize, usize), [Array2<f64>; 2]>,
}

impl<'a> PlaneProjector<'a> {
    pub fn new(factors: Factors<'a>, seed: u64) -> Self {
        let data = Seeded::new(seed, "projection");
        let weights =
            [1, 2].map(|axis| (0..factors.shape.no).map(|index| real_weight(data.child(axis), index)).collect());
        Self { factors, weights, singles: HashMap::new() }
    }

    /// A bad element has its place in `w`, and a bad plane that of its first element.
    pub fn compare(&mut self, tile: &Tile, w: &[f64]) -> Comparison {
        let Factors { shape, terms, .. } = self.factors;
        let (no, area) = (shape.no, shape.no * shape.no);
        let expected = self.expected(tile);
        // Generated terms do not cancel beyond chance, so W has their sum of squares. On both sides a term
        // passes through W's sum and those over j and k.
        let of_plane = |(plane, expected): (&[f64], &f64)| {
            let (value, squares) = self.project(plane);
            let bound = Analysis::Statistical.bound(6 * terms.count(shape) + 2 * no, squares.min(f64::MAX.sqrt()));
            (value, Bounded { value: *expected, bound })
        };
        let (actual, expected): (Vec<_>, Vec<_>) = w.par_chunks(area).zip(&expected).map(of_plane).unzip();
        let mut of_planes = Comparison::within(&actual, |plane| (expected[plane].value, expected[plane].bound));
        of_planes.first_bad.iter_mut().for_each(|bad| bad.index *= area);

        let share = |plane: usize| share_of_bound((actual[plane] - expected[plane].value).abs(), expected[plane].bound);
        let worst = (0..actual.len()).max_by(|&left, &right| share(left).total_cmp(&share(right)));
        match worst.filter(|&plane| share(plane) > SUSPICIOUS_SHARE) {
            Some(plane) => self.compare_elements(tile, plane, &w[plane * area..][..area]).and(of_planes),
            None => of_planes,
        }
    }

    fn compare_elements(&self, tile: &Tile, plane: usize, actual: &[f64]) -> Comparison {
        let Factors { inputs, shape, terms } = self.factors;
        // The reference holds three singles. Without room for them, the planes' bound stands alone.
        if Host.require((3 * (shape.no + shape.nv) * size_of_val(actual)) as u64).is_err() {
            return Comparison::default();
        }
        let (places, i) = (tile.places().nth(plane / shape.no).expect("the tile has this plane"), plane % shape.no);
        let analysis = Analysis::for_sum(true, 6 * terms.count(shape), 6 * terms.count(shape));
        let expected = reference::planes_of_w(inputs, shape, tile.triple(places), i..i + 1, terms, analysis);
        let element = |index: usize| expected[[0, index / shape.no, index % shape.no]];
        Comparison::within(actual, |index| (element(index).value, element(index).bound))
            .starting_at(plane * actual.len())
    }

    /// Σ vⱼ·wₖ·W(i,j,k) of one plane, and the sum of its terms' squares.
    fn project(&self, plane: &[f64]) -> (f64, f64) {
        let [v, w] = &self.weights;
        let (mut sums, mut squares) = (Array1::<f64>::zeros(w.len()), Array1::<f64>::zeros(w.len()));
        for (line, weight) in plane.chunks(w.len()).zip(v) {
            ndarray::azip!((sum in &mut sums, square in &mut squares, value in line) {
                *sum += weight * value;
                *square += (weight * value).powi(2);
            });
        }
        (sums.dot(w), squares.dot(&(w * w)))
    }

    /// The projection of each plane of each triple, from the inputs.
    fn expected(&mut self, tile: &Tile) -> Vec<f64> {
        self.project_new_singles(tile);
        let pairs = ORDERS.map(|[_, q, r]| tile.map_pairs([q, r], |left, right| self.project_pair(left, right, r)));
        let planes = tile.map_triples(|_, triple| {
            let mut planes = Array1::zeros(self.factors.shape.no);
            for (number, [p, q, r]) in ORDERS.into_iter().enumerate() {
                let (single, pair) =
                    (&self.singles[&(triple[p], p)][number % 2], &pairs[number][tile.place_of_pair([q, r], triple)]);
                let (by_plane, factors) = if r == 0 { (pair, single) } else { (single, pair) };
                // Short sums keep this side's rounding well below a backend's.
                for (terms, factors) in
                    by_plane.axis_chunks_iter(Axis(0), SHORT_SUM).zip(factors.axis_chunks_iter(Axis(0), SHORT_SUM))
                {
                    planes += &weighted_rows(terms, factors);
                }
            }
            planes
        });
        planes.into_iter().flatten().collect()
    }

    fn project_new_singles(&mut self, tile: &Tile) {
        if self.singles.len() > TILES_OF_SINGLES * 3 * tile.shape.tile_edge() {
            self.singles.clear();
        }
        let wanted = (0..3).flat_map(|role| tile.blocks[role].range().map(move |orbital| (orbital, role)));
        let wanted: Vec<_> = wanted.filter(|key| !self.singles.contains_key(key)).collect();
        let new: Vec<_> = wanted.into_par_iter().map(|key| (key, self.project_single(key.0, key.1))).collect();
        self.singles.extend(new);
    }

    /// Its x is the axis `role` of W. Its y is the lower of the other two in the first order, and the higher in the second.
    fn project_single(&self, orbital: usize, role: usize) -> [Array2<f64>; 2] {
        let no = self.factors.shape.no;
        let terms = self.factors.of_single(orbital, |term| {
            let term = ArrayView2::from_shape([no, no], term).expect("a term is a square");
            if role == 0 {
                return self.weights.each_ref().map(|weights| term.dot(weights));
            }
            let by_y = weighted_rows(term, &self.weights[role - 1]);
            let whole = ndarray::array![by_y.dot(&self.weights[2 - role])];
            [by_y, whole]
        });
        [0, 1].map(|order| {
            let rows: Vec<ArrayView1<f64>> = terms.iter().map(|both| both[order].view()).collect();
            ndarray::stack(Axis(0), &rows).expect("the rows are equally long")
        })
    }

    /// Its z is the axis `role` of W.
    fn project_pair(&self, q: usize, r: usize, role: usize) -> Array2<f64> {
        let (values, no) = (self.factors.of_pair(q, r), self.factors.shape.no);
        let terms = Array2::from_shape_vec([values.len() / no, no], values).expect("each term has every z");
        if role == 0 { terms } else { terms.dot(&self.weights[role - 1]).insert_axis(Axis(1)) }
    }
}

/// Σ weightᵢ·rowᵢ.
fn weighted_rows<'w>(matrix: ArrayView2<f64>, weights: impl IntoIterator<Item = &'w f64>) -> Array1<f64> {
    let mut sum = Array1::zeros(matrix.ncols());
    matrix.rows().into_iter().zip(weights).for_each(|(row, &weight)| sum.scaled_add(weight, &row));
    sum
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tiles::Plan;
    use crate::{Generated, Shape, Terms};

    #[test]
    fn right_planes_pass_unsuspected_and_a_wrong_element_is_named() {
        let shape = Shape { no: 20, nv: 11 };
        let inputs = Generated::reals(shape, 1);
        for terms in [Terms::Holes, Terms::Particles, Terms::Both] {
            let mut projector = PlaneProjector::new(Factors { inputs: &inputs, shape, terms }, 3);
            // The last tiles have blocks in common.
            for tile in (Plan { shape, triples: shape.triples(), rank: 0, ranks: 1 }).tiles().step_by(9) {
                let w = tile.map_triples(|_, triple| reference::w(&inputs, shape, triple, terms));
                let mut w: Vec<f64> = w.iter().flatten().map(|element| element.value).collect();
                let comparison = projector.compare(&tile, &w);
                assert!(comparison.error < comparison.bound / 20.0, "{comparison:?}");
                let victim = 7919 * tile.first % w.len();
                for wrong in [w[victim] + 1e-11, f64::NAN, 1e200] {
                    w[victim] = wrong;
                    assert_eq!(projector.compare(&tile, &w).first_bad.map(|bad| bad.index), Some(victim));
                }
            }
        }
    }
}
