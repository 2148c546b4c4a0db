//! One thing that can be compared: a whole file, a member of an archive, or a tensor.

use anyhow::Result;
use xxhash_rust::xxh3::Xxh3Default;

use crate::array::Array;
use crate::matrix::Matrix;
use crate::outcome::Outcome;
use crate::tally::Tolerance;
use crate::text::Text;

pub(crate) enum Item<'a> {
    Array(Array<'a>),
    Matrix(Matrix),
    Text(Text<'a>),
}

impl Item<'_> {
    fn kind(&self) -> &'static str {
        match self {
            Self::Array(Array { shape: None, .. }) => "bytes of no known format",
            Self::Array(_) => "an array",
            Self::Matrix(_) => "a Matrix Market file",
            Self::Text(_) => "text",
        }
    }

    pub fn compare(self, other: Self, tolerance: Tolerance) -> Result<Outcome> {
        let kinds = [self.kind(), other.kind()];
        match (self, other) {
            (Self::Array(one), Self::Array(other)) if kinds[0] == kinds[1] => one.compare(other, tolerance),
            (Self::Matrix(one), Self::Matrix(other)) => Ok(one.compare(&other, tolerance)),
            (Self::Text(one), Self::Text(other)) => one.compare(other, tolerance),
            _ => Ok(Outcome::Unlike(format!("the first is {}, and the second {}", kinds[0], kinds[1]))),
        }
    }

    pub fn digest(self, digest: &mut Xxh3Default) -> Result<()> {
        digest.update(self.kind().as_bytes());
        match self {
            Self::Array(array) => array.digest(digest)?,
            Self::Matrix(matrix) => matrix.digest(digest),
            Self::Text(text) => text.digest(digest)?,
        }
        Ok(())
    }
}
