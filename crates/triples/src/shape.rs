use std::fmt;

use crate::{Error, Inputs, Tensor};

/// The numbers of occupied and virtual orbitals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub(crate) no: usize,
    pub(crate) nv: usize,
}

impl Shape {
    /// The largest No. The kernels address a tile's products with 32 bits.
    pub const MOST_OCCUPIED: usize = 800;
    /// The largest Nv.
    pub const MOST_VIRTUAL: usize = 16_384;

    /// Both numbers are at least 1.
    pub fn new(no: usize, nv: usize) -> Result<Self, Error> {
        Self::within_limits(no, nv, ["No".into(), "Nv".into()])
    }

    /// The shape that all of `inputs` agree on.
    pub fn of(inputs: &dyn Inputs) -> Result<Self, Error> {
        let [occupied, virtuals] = [Tensor::EpsOcc, Tensor::EpsVir].map(|tensor| inputs.name(tensor));
        let length = |tensor| match inputs.dimensions(tensor)[..] {
            [length] => Ok(length),
            ref other => Err(Error::Invalid(format!("{}: the shape is {other:?}, not one axis", inputs.name(tensor)))),
        };
        let names = [&occupied, &virtuals].map(|name| format!("{name}: the length"));
        let shape = Self::within_limits(length(Tensor::EpsOcc)?, length(Tensor::EpsVir)?, names)?;
        for tensor in Tensor::ALL {
            let (actual, expected) = (inputs.dimensions(tensor), tensor.dimensions(shape));
            if actual != expected {
                return Err(Error::Invalid(format!(
                    "{}: the shape is {actual:?}, but {occupied} and {virtuals} make it {expected:?}",
                    inputs.name(tensor)
                )));
            }
        }
        Ok(shape)
    }

    fn within_limits(no: usize, nv: usize, names: [String; 2]) -> Result<Self, Error> {
        for (name, (count, most)) in names.iter().zip([(no, Self::MOST_OCCUPIED), (nv, Self::MOST_VIRTUAL)]) {
            if !(1..=most).contains(&count) {
                return Err(Error::Invalid(format!("{name} is {count}, but must be from 1 to {most}")));
            }
        }
        Ok(Self { no, nv })
    }

    /// No.
    pub fn occupied(self) -> usize {
        self.no
    }

    /// Nv.
    pub fn virtuals(self) -> usize {
        self.nv
    }

    /// The number of triples a ≤ b ≤ c other than a = b = c.
    pub fn triples(self) -> usize {
        triples_among(self.nv)
    }

    /// The elements of one W: No³.
    pub(crate) fn cube(self) -> usize {
        self.no.pow(3)
    }
}

pub(crate) fn triples_among(virtuals: usize) -> usize {
    virtuals * (virtuals + 1) * (virtuals + 2) / 6 - virtuals
}

impl fmt::Display for Shape {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "No {}, Nv {}", self.no, self.nv)
    }
}
