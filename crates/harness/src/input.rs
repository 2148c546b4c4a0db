use std::ops::Range;

/// The error of bad usage or input, as opposed to a failure of the machine.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);

/// A user's array, of which a rank reads only the blocks that it needs.
pub trait InputArray: Send + Sync {
    /// The file's name, for messages.
    fn name(&self) -> &str;

    /// The length of each axis.
    fn shape(&self) -> &[usize];

    /// Writes the block with these indices on each axis to `values`, in C order.
    fn read_into(&self, block: &[Range<usize>], values: &mut [f64]);

    /// The block with these indices on each axis, in C order.
    fn read(&self, block: &[Range<usize>]) -> Vec<f64> {
        let mut values = vec![0.0; block.iter().map(Range::len).product()];
        self.read_into(block, &mut values);
        values
    }

    /// The whole array, in C order.
    fn read_all(&self) -> Vec<f64> {
        self.read(&self.shape().iter().map(|&length| 0..length).collect::<Vec<_>>())
    }
}
