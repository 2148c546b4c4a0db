use std::ops::Range;

use ndarray::{ArrayView, ArrayView1, ArrayView2, ArrayView4, ArrayViewMut, Dimension, Slice};

use crate::Shape;

/// One of the inputs. i, j, l are occupied orbitals; a, b, e virtual ones; (pq|rs) is in chemists' notation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Tensor {
    /// `[i]`: orbital energies.
    EpsOcc,
    /// `[a]`: orbital energies.
    EpsVir,
    /// `[a,i]`: singles amplitudes.
    T1,
    /// `[a,b,i,j]`: doubles amplitudes, equal to those at `[b,a,j,i]`.
    T2,
    /// `[a,b,i,j]`: (ai|bj), with the same symmetry.
    VPphh,
    /// `[a,b,e,i]`: (ae|bi).
    VPpph,
    /// `[i,j,l,a]`: (il|ja).
    VHhhp,
}

impl Tensor {
    /// Every input, in the order of declaration.
    pub const ALL: [Self; 7] = [Self::EpsOcc, Self::EpsVir, Self::T1, Self::T2, Self::VPphh, Self::VPpph, Self::VHhhp];

    /// The length of each axis.
    pub fn dimensions(self, Shape { no, nv }: Shape) -> Vec<usize> {
        match self {
            Self::EpsOcc => vec![no],
            Self::EpsVir => vec![nv],
            Self::T1 => vec![nv, no],
            Self::T2 | Self::VPphh => vec![nv, nv, no, no],
            Self::VPpph => vec![nv, nv, nv, no],
            Self::VHhhp => vec![no, no, no, nv],
        }
    }
}

/// Amplitudes and integrals that can be read block by block, so that they need not fit in any memory.
pub trait Inputs: Sync {
    /// The length of each axis of `tensor`.
    fn dimensions(&self, tensor: Tensor) -> Vec<usize>;

    /// Writes the block with these indices on each axis to `values`, in C order.
    fn read_into(&self, tensor: Tensor, block: &[Range<usize>], values: &mut [f64]);

    /// What messages call `tensor`.
    fn name(&self, tensor: Tensor) -> String {
        tensor.to_string()
    }

    /// Whether the values have random signs and mantissas, so that the suite may check them with statistical bounds.
    #[doc(hidden)]
    fn is_generated(&self) -> bool {
        false
    }

    /// The block with these indices on each axis, in C order.
    fn read(&self, tensor: Tensor, block: &[Range<usize>]) -> Vec<f64> {
        let mut values = vec![0.0; block.iter().map(Range::len).product()];
        self.read_into(tensor, block, &mut values);
        values
    }

    /// All of `tensor`, in C order.
    fn read_all(&self, tensor: Tensor) -> Vec<f64> {
        self.read(tensor, &self.dimensions(tensor).into_iter().map(|length| 0..length).collect::<Vec<_>>())
    }
}

/// [`Inputs`] in the caller's host memory, with any strides. [`Tensor`] explains the fields.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs)]
pub struct Arrays<'a> {
    pub eps_occ: ArrayView1<'a, f64>,
    pub eps_vir: ArrayView1<'a, f64>,
    pub t1: ArrayView2<'a, f64>,
    pub t2: ArrayView4<'a, f64>,
    pub v_pphh: ArrayView4<'a, f64>,
    pub v_ppph: ArrayView4<'a, f64>,
    pub v_hhhp: ArrayView4<'a, f64>,
}

impl Inputs for Arrays<'_> {
    fn dimensions(&self, tensor: Tensor) -> Vec<usize> {
        let Self { eps_occ, eps_vir, t1, t2, v_pphh, v_ppph, v_hhhp } = self;
        let all =
            [eps_occ.shape(), eps_vir.shape(), t1.shape(), t2.shape(), v_pphh.shape(), v_ppph.shape(), v_hhhp.shape()];
        all[tensor as usize].into()
    }

    fn read_into(&self, tensor: Tensor, block: &[Range<usize>], values: &mut [f64]) {
        match tensor {
            Tensor::EpsOcc => copy_block(self.eps_occ, block, values),
            Tensor::EpsVir => copy_block(self.eps_vir, block, values),
            Tensor::T1 => copy_block(self.t1, block, values),
            Tensor::T2 => copy_block(self.t2, block, values),
            Tensor::VPphh => copy_block(self.v_pphh, block, values),
            Tensor::VPpph => copy_block(self.v_ppph, block, values),
            Tensor::VHhhp => copy_block(self.v_hhhp, block, values),
        }
    }
}

fn copy_block<D: Dimension>(array: ArrayView<f64, D>, block: &[Range<usize>], values: &mut [f64]) {
    let part = array.slice_each_axis(|axis| Slice::from(block[axis.axis.index()].clone()));
    ArrayViewMut::from_shape(part.raw_dim(), values).expect("the values hold the block").assign(&part);
}

/// The inputs that are small enough to keep whole.
pub struct Orbitals {
    pub(crate) eps_occ: Vec<f64>,
    pub(crate) eps_vir: Vec<f64>,
    pub(crate) t1: Vec<f64>,
}

impl Orbitals {
    pub(crate) fn read(inputs: &dyn Inputs) -> Self {
        let [eps_occ, eps_vir, t1] = [Tensor::EpsOcc, Tensor::EpsVir, Tensor::T1].map(|tensor| inputs.read_all(tensor));
        Self { eps_occ, eps_vir, t1 }
    }
}

/// The indices, on each of the `block`'s axes, of its element number `place` in C order. Missing
/// leading axes have index 0.
pub(crate) fn indices_in(block: &[Range<usize>], mut place: usize) -> [usize; 4] {
    let mut indices = [0; 4];
    for (index, range) in indices.iter_mut().rev().zip(block.iter().rev()) {
        *index = range.start + place % range.len();
        place /= range.len();
    }
    indices
}
