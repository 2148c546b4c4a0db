use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A double that reads back to the same bits. JSON has no non-finite numbers, so those are the
/// strings `"NaN"`, `"inf"` and `"-inf"`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "Stored", into = "Stored")]
pub struct Number(pub f64);

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
enum Stored {
    Finite(f64),
    NonFinite(NonFinite),
}

#[derive(Serialize, Deserialize, JsonSchema)]
enum NonFinite {
    NaN,
    #[serde(rename = "inf")]
    Infinity,
    #[serde(rename = "-inf")]
    NegativeInfinity,
}

impl From<Number> for Stored {
    fn from(Number(value): Number) -> Self {
        match value {
            f64::INFINITY => Self::NonFinite(NonFinite::Infinity),
            f64::NEG_INFINITY => Self::NonFinite(NonFinite::NegativeInfinity),
            _ if value.is_nan() => Self::NonFinite(NonFinite::NaN),
            _ => Self::Finite(value),
        }
    }
}

impl From<Stored> for Number {
    fn from(stored: Stored) -> Self {
        Self(match stored {
            Stored::Finite(value) => value,
            Stored::NonFinite(NonFinite::NaN) => f64::NAN,
            Stored::NonFinite(NonFinite::Infinity) => f64::INFINITY,
            Stored::NonFinite(NonFinite::NegativeInfinity) => f64::NEG_INFINITY,
        })
    }
}

/// The fewest digits that tell it from every other double.
impl fmt::Display for Number {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:?}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_double_reads_back() {
        let values = [0.1 + 0.2, -0.0, 5e-324, f64::MAX, f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
        let json = serde_json::to_string(&values.map(Number)).unwrap();
        assert!(json.ends_with(r#""NaN","inf","-inf"]"#), "{json}");
        let read: [Number; 7] = serde_json::from_str(&json).unwrap();
        assert_eq!(read.map(|number| number.0.to_bits()), values.map(f64::to_bits));
    }
}
