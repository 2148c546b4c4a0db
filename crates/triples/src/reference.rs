//! The definition of W and of the energy, written plainly. It shares no arithmetic with a backend.
//!
//! ```text
//! Z(ijk) = W(ijk) + t1[a,i]·v_pphh[b,c,j,k] + t1[b,j]·v_pphh[a,c,i,k] + t1[c,k]·v_pphh[a,b,i,j]
//! D      = eps_vir[a] + eps_vir[b] + eps_vir[c] − eps_occ[i] − eps_occ[j] − eps_occ[k]
//! E(T)   = − Σ g · Σ_ijk W(ijk)·[4Z(ijk) + Z(jki) + Z(kij) − 2Z(ikj) − 2Z(jik) − 2Z(kji)] / D
//! ```
//!
//! The outer sum is over the triples a ≤ b ≤ c other than a = b = c; g is 2 for a < b < c, and else 1.

use std::ops::Range;

use ndarray::{Array3, Array4, ArrayView3, s};
use rankproof_numerics::Analysis;
use rankproof_numerics::bounds::{LEAST_MAGNITUDE, dot_bound};
use rankproof_ranks::deadline;

use crate::{Inputs, Shape, Tensor, Terms};

/// A number, and how far a right computation of it may be from this one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Bounded {
    /// The reference's value.
    pub value: f64,
    /// The most that rounding explains.
    pub bound: f64,
}

fn block(inputs: &dyn Inputs, tensor: Tensor, ranges: [Range<usize>; 4]) -> Array4<f64> {
    let lengths = ranges.each_ref().map(Range::len);
    Array4::from_shape_vec(lengths, inputs.read(tensor, &ranges)).expect("the block was read whole")
}

fn only(index: usize) -> Range<usize> {
    index..index + 1
}

/// W(i,j,k) of one triple: the sum of the twelve products, or of six of them.
pub fn w(inputs: &dyn Inputs, shape: Shape, triple: [usize; 3], terms: Terms) -> Array3<Bounded> {
    planes_of_w(inputs, shape, triple, 0..shape.no, terms, Analysis::WorstCase)
}

/// The part of [`w`] with these i.
///
/// Equal indices can make pairs of terms equal, which doubles a statistical error. The bound has room for that, as
/// it counts 6·(No + Nv) roundings for a term, and backends add six sums of No + Nv terms.
pub(crate) fn planes_of_w(
    inputs: &dyn Inputs,
    shape: Shape,
    [a, b, c]: [usize; 3],
    planes: Range<usize>,
    terms: Terms,
    analysis: Analysis,
) -> Array3<Bounded> {
    let Shape { no, nv } = shape;
    let of_pair =
        |tensor, p, q, len| block(inputs, tensor, [only(p), only(q), 0..len, 0..no]).slice_move(s![0, 0, .., ..]);
    let [t_a, t_b, t_c] =
        [a, b, c].map(|p| block(inputs, Tensor::T2, [only(p), 0..nv, 0..no, 0..no]).slice_move(s![0, .., .., ..]));
    let [v_a, v_b, v_c] =
        [a, b, c].map(|p| block(inputs, Tensor::VHhhp, [0..no, 0..no, 0..no, only(p)]).slice_move(s![.., .., .., 0]));
    let [t_ab, t_ac, t_bc] = [(a, b), (a, c), (b, c)].map(|(p, q)| of_pair(Tensor::T2, p, q, no));
    let [v_ab, v_ac, v_ba, v_bc, v_ca, v_cb] =
        [(a, b), (a, c), (b, a), (b, c), (c, a), (c, b)].map(|(p, q)| of_pair(Tensor::VPpph, p, q, nv));

    Array3::from_shape_fn([planes.len(), no, no], |(plane, j, k)| {
        let i = planes.start + plane;
        if k == 0 {
            deadline::progress();
        }
        let holes = |l| {
            [
                -v_c[[i, k, l]] * t_ab[[l, j]],
                -v_c[[j, k, l]] * t_ab[[i, l]],
                -v_b[[i, j, l]] * t_ac[[l, k]],
                -v_b[[k, j, l]] * t_ac[[i, l]],
                -v_a[[j, i, l]] * t_bc[[l, k]],
                -v_a[[k, i, l]] * t_bc[[j, l]],
            ]
        };
        let particles = |e| {
            [
                t_a[[e, i, j]] * v_bc[[e, k]],
                t_a[[e, i, k]] * v_cb[[e, j]],
                t_c[[e, k, i]] * v_ab[[e, j]],
                t_c[[e, k, j]] * v_ba[[e, i]],
                t_b[[e, j, i]] * v_ac[[e, k]],
                t_b[[e, j, k]] * v_ca[[e, i]],
            ]
        };
        let length = |kind: Terms| if terms.kinds().contains(&kind) { kind.count(shape) } else { 0 };
        let all = (0..length(Terms::Holes)).flat_map(holes).chain((0..length(Terms::Particles)).flat_map(particles));
        let (value, sizes) = all.fold((0.0, 0.0), |(sum, sizes), term| (sum + term, sizes + analysis.size(term)));
        Bounded { value, bound: analysis.bound(6 * terms.count(shape), sizes) }
    })
}

/// One triple's term of E(T), given its W.
///
/// The sum has No³ terms, in each of which fewer than 32 roundings meet. Those of D are relative to
/// the sum of its six magnitudes, not to D, so a term's magnitude grows by their ratio.
pub fn energy(inputs: &dyn Inputs, [a, b, c]: [usize; 3], w: ArrayView3<f64>) -> Bounded {
    let no = w.dim().0;
    let eps_occ = inputs.read_all(Tensor::EpsOcc);
    let eps_vir = [a, b, c].map(|p| inputs.read(Tensor::EpsVir, &[only(p)])[0]);
    let [t_a, t_b, t_c] = [a, b, c].map(|p| inputs.read(Tensor::T1, &[only(p), 0..no]));
    let [v_bc, v_ac, v_ab] = [(b, c), (a, c), (a, b)]
        .map(|(p, q)| block(inputs, Tensor::VPphh, [only(p), only(q), 0..no, 0..no]).slice_move(s![0, 0, .., ..]));

    let z_and_magnitude = |[i, j, k]: [usize; 3]| {
        let terms = [w[[i, j, k]], t_a[i] * v_bc[[j, k]], t_b[j] * v_ac[[i, k]], t_c[k] * v_ab[[i, j]]];
        (terms.iter().sum::<f64>(), terms.iter().map(|term| term.abs()).sum::<f64>())
    };
    let (mut sum, mut magnitude) = (0.0, 0.0);
    // The six orders of i, j and k need each other's Z, so they are taken together.
    for (i, j, k) in (0..no).flat_map(|i| (i..no).flat_map(move |j| (j..no).map(move |k| (i, j, k)))) {
        let rotations = [[[i, j, k], [j, k, i], [k, i, j]], [[i, k, j], [j, i, k], [k, j, i]]];
        let z = rotations.map(|orders| orders.map(z_and_magnitude));
        let energies = [eps_vir[0], eps_vir[1], eps_vir[2], -eps_occ[i], -eps_occ[j], -eps_occ[k]];
        let reciprocal = 1.0 / energies.iter().sum::<f64>();
        let cancellation = energies.iter().map(|energy| energy.abs()).sum::<f64>() * reciprocal;
        // Equal indices make orders coincide.
        let (halves, turns) = (if i == j || j == k { 1 } else { 2 }, if i == k { 1 } else { 3 });
        for (half, turn) in (0..halves).flat_map(|half| (0..turns).map(move |turn| (half, turn))) {
            let [own, next, last] = [0, 1, 2].map(|step| z[half][(turn + step) % 3]);
            let [first, second, third] = z[1 - half];
            let bracket = 4.0 * own.0 + next.0 + last.0 - 2.0 * (first.0 + second.0 + third.0);
            let bracket_magnitude = 4.0 * own.1 + next.1 + last.1 + 2.0 * (first.1 + second.1 + third.1);
            let w = w[rotations[half][turn]];
            sum += w * bracket * reciprocal;
            magnitude += (w.abs() * bracket_magnitude + LEAST_MAGNITUDE) * reciprocal * cancellation;
        }
    }
    let g = if a < b && b < c { 2.0 } else { 1.0 };
    Bounded { value: -g * sum, bound: dot_bound(w.len() + 32, g * magnitude) }
}
