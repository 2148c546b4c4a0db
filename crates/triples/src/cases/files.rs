use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rankproof_harness::InputArray;

use crate::validate::read_mirrored;
use crate::{Inputs, Tensor};

/// A folder or an archive with a `.npy` file for each [`Tensor`].
pub struct Files(Vec<(PathBuf, Box<dyn InputArray>)>);

impl Files {
    /// Opens each file with `open`.
    pub fn open(folder: &Path, mut open: impl FnMut(&Path) -> Result<Box<dyn InputArray>>) -> Result<Self> {
        let paths = Tensor::ALL.map(|tensor| folder.join(format!("{tensor}.npy")));
        paths.into_iter().map(|path| open(&path).map(|array| (path, array))).collect::<Result<_>>().map(Self)
    }
}

impl Inputs for Files {
    fn dimensions(&self, tensor: Tensor) -> Vec<usize> {
        self.0[tensor as usize].1.shape().into()
    }

    fn read_into(&self, tensor: Tensor, block: &[Range<usize>], values: &mut [f64]) {
        self.0[tensor as usize].1.read_into(block, values);
    }

    fn name(&self, tensor: Tensor) -> String {
        self.0[tensor as usize].0.display().to_string()
    }
}

/// Inputs whose t2 is the mean of itself and its mirror image. Backends and reference read different
/// halves of t2, and no rounding bound covers the asymmetry that validation allows.
pub(super) struct Symmetrized<'a>(pub &'a dyn Inputs);

impl Inputs for Symmetrized<'_> {
    fn dimensions(&self, tensor: Tensor) -> Vec<usize> {
        self.0.dimensions(tensor)
    }

    fn read_into(&self, tensor: Tensor, block: &[Range<usize>], values: &mut [f64]) {
        self.0.read_into(tensor, block, values);
        if tensor == Tensor::T2 {
            for (value, mirrored) in values.iter_mut().zip(read_mirrored(self.0, tensor, block)) {
                *value = value.midpoint(mirrored);
            }
        }
    }
}
