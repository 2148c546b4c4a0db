use std::ops::Range;

use rankproof_harness::{BadInput, InputArray};
use rankproof_numerics::{Seeded, threads};

use super::problem::GHOSTS;
use crate::Block;

/// One or three fields on a 3-D grid, without ghost cells.
pub struct Fields {
    shape: [usize; 3],
    origin: Origin,
}

enum Origin {
    Generated { decades: u8 },
    Arrays(Vec<Box<dyn InputArray>>),
}

impl Fields {
    /// Three seeded fields of either sign, with magnitudes in [1/16, 1).
    pub fn generated(shape: [usize; 3]) -> Result<Self, BadInput> {
        Self::spread(shape, 0)
    }

    /// The same, with the magnitudes spread evenly over so many decades more, downwards.
    pub fn spread(shape: [usize; 3], decades: u8) -> Result<Self, BadInput> {
        check_size(shape).map_err(BadInput)?;
        Ok(Self { shape, origin: Origin::Generated { decades } })
    }

    /// The user's scalar field, or the three components of a vector field.
    pub fn given(arrays: Vec<Box<dyn InputArray>>) -> Result<Self, BadInput> {
        let ([first] | [first, _, _]) = &arrays[..] else {
            return Err(BadInput(format!("there are {} fields; give one, or three for a vector", arrays.len())));
        };
        if let Some(other) = arrays.iter().find(|other| other.shape() != first.shape()) {
            let [first, other] = [first, other].map(|array| format!("{} is {:?}", array.name(), array.shape()));
            return Err(BadInput(format!("the fields differ in shape: {first}, but {other}")));
        }
        let shape = <[usize; 3]>::try_from(first.shape())
            .map_err(|_| format!("the shape {:?} is not that of a 3-D grid; reshape it to three axes", first.shape()))
            .and_then(|shape| check_size(shape).map(|()| shape))
            .map_err(|cause| BadInput(format!("{}: {cause}", first.name())))?;
        Ok(Self { shape, origin: Origin::Arrays(arrays) })
    }

    pub(super) fn shape(&self) -> [usize; 3] {
        self.shape
    }

    pub(super) fn count(&self) -> usize {
        if let Origin::Arrays(arrays) = &self.origin { arrays.len() } else { 3 }
    }

    pub(super) fn name(&self) -> String {
        let shape = shape_name(self.shape);
        match &self.origin {
            Origin::Generated { decades: 0 } => shape,
            Origin::Generated { decades } => format!("{shape} over {decades} decades"),
            Origin::Arrays(arrays) => {
                format!("{} {shape}", arrays.iter().map(|array| array.name()).collect::<Vec<_>>().join(","))
            }
        }
    }

    /// These cells of one field, in C order.
    pub(super) fn read(&self, component: usize, cells: &[Range<usize>; 3], seed: u64) -> Vec<f64> {
        let binades = match &self.origin {
            Origin::Arrays(arrays) => return arrays[component].read(cells),
            Origin::Generated { decades } => (f64::from(*decades) * std::f64::consts::LOG2_10) as u64 + 1,
        };
        let [data, exponents] =
            ["reduce field", "reduce exponent"].map(|name| Seeded::new(seed, name).child(component));
        let value = |index| match binades {
            1 => data.real(index),
            _ => f64::from_bits(data.real(index).to_bits() - ((exponents.bits(index) % binades) << 52)),
        };
        let [planes, rows, columns] = cells;
        let mut values = vec![0.0; planes.len() * rows.len() * columns.len()];
        threads::for_pieces(&mut values, columns.len(), |first, piece| {
            for (values, line) in piece.chunks_mut(columns.len()).zip(first / columns.len()..) {
                let line = (planes.start + line / rows.len()) * self.shape[1] + rows.start + line % rows.len();
                values
                    .iter_mut()
                    .zip(line * self.shape[2] + columns.start..)
                    .for_each(|(cell, index)| *cell = value(index));
            }
        });
        values
    }
}

fn shape_name(shape: [usize; 3]) -> String {
    shape.map(|length| length.to_string()).join("x")
}

fn check_size(shape: [usize; 3]) -> Result<(), String> {
    if shape.contains(&0) {
        return Err(format!("the grid {} is empty; each axis needs a cell or more", shape_name(shape)));
    }
    Block::ghosted(shape, GHOSTS).map(drop).map_err(|error| error.to_string())
}
