use std::fmt;
use std::str::FromStr;

use rankproof_numerics::Seeded;
use rankproof_ranks::{Group, Partition};

use crate::rows::deal_rows;
use crate::{Csr, Error, Rows};

const LONGEST_POWERLAW_ROW: usize = 200_000;

/// A square matrix with random values, written `KIND:N`. It depends on the seed alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Generator {
    /// Each cell of an N³ grid is coupled to itself and the six that share a face.
    Stencil7(usize),
    /// Each cell of an N³ grid is coupled to itself and its 26 neighbours.
    Stencil27(usize),
    /// N rows of length min(200000, 3/u^0.8) for uniform u, with random columns.
    Powerlaw(usize),
}

impl Generator {
    /// Makes this rank's rows, and no others. Collective.
    pub fn generate(self, group: &Group, seed: u64) -> Result<Rows, Error> {
        let order = self.order().map_err(Error::Invalid)?;
        let (pattern, data) = (Seeded::new(seed, "sparse pattern"), Seeded::new(seed, "sparse values"));
        let share = Partition::even(order, group.size()).range(group.rank());
        let partition = deal_rows(group, order, share.map(|row| (row, self.length(pattern, row))));
        let own = partition.range(group.rank());
        let local = Csr::from_rows(
            own.len(),
            order,
            |row| self.length(pattern, own.start + row),
            |row, columns, values| {
                self.write_columns(pattern, own.start + row, columns);
                let data = data.child(own.start + row);
                values.iter_mut().enumerate().for_each(|(entry, value)| *value = data.real(entry));
            },
        );
        Ok(Rows { local: group.agree(local.map_err(Error::from))?, partition })
    }

    pub(crate) fn order(self) -> Result<usize, String> {
        let order = match self {
            Self::Stencil7(side) | Self::Stencil27(side) => side.saturating_pow(3),
            Self::Powerlaw(order) => order,
        };
        if (1..=Csr::LARGEST_DIMENSION).contains(&order) {
            Ok(order)
        } else {
            Err(format!("{self} must have from 1 to {} rows", Csr::LARGEST_DIMENSION))
        }
    }

    fn length(self, pattern: Seeded, row: usize) -> usize {
        match self {
            Self::Stencil7(side) => reach(side, row).iter().map(|axis| axis.len() - 1).sum::<usize>() + 1,
            Self::Stencil27(side) => reach(side, row).iter().map(|axis| axis.len()).product(),
            Self::Powerlaw(order) => {
                ((3.0 / pattern.uniform(row).powf(0.8)) as usize).min(LONGEST_POWERLAW_ROW).min(order)
            }
        }
    }

    fn write_columns(self, pattern: Seeded, row: usize, columns: &mut [u32]) {
        match self {
            Self::Stencil7(side) | Self::Stencil27(side) => {
                let (centre, [planes, lines, cells]) = (cell(side, row), reach(side, row));
                let mut slots = columns.iter_mut();
                for z in planes {
                    for y in lines.clone() {
                        for x in cells.clone() {
                            let steps = [z, y, x].iter().zip(centre).filter(|&(&here, centre)| here != centre).count();
                            if steps <= 1 || matches!(self, Self::Stencil27(_)) {
                                *slots.next().expect("the length counted it") = ((z * side + y) * side + x) as u32;
                            }
                        }
                    }
                }
            }
            Self::Powerlaw(order) => {
                // Sorted draws from a shorter range, spread out by their places, are all different.
                let (draws, choices) = (pattern.child(row), (order - columns.len() + 1) as u64);
                columns
                    .iter_mut()
                    .enumerate()
                    .for_each(|(entry, column)| *column = (draws.bits(entry) % choices) as u32);
                columns.sort_unstable();
                columns.iter_mut().zip(0..).for_each(|(column, place)| *column += place);
            }
        }
    }
}

fn cell(side: usize, row: usize) -> [usize; 3] {
    [row / side / side, row / side % side, row % side]
}

/// On each axis, the coordinates within one step of the row's cell.
fn reach(side: usize, row: usize) -> [std::ops::Range<usize>; 3] {
    cell(side, row).map(|centre| centre.saturating_sub(1)..side.min(centre + 2))
}

impl fmt::Display for Generator {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Stencil7(side) => write!(formatter, "stencil7:{side}"),
            Self::Stencil27(side) => write!(formatter, "stencil27:{side}"),
            Self::Powerlaw(order) => write!(formatter, "powerlaw:{order}"),
        }
    }
}

impl FromStr for Generator {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let generator = match text.split_once(':').map(|(kind, size)| (kind, size.parse())) {
            Some(("stencil7", Ok(side))) => Self::Stencil7(side),
            Some(("stencil27", Ok(side))) => Self::Stencil27(side),
            Some(("powerlaw", Ok(order))) => Self::Powerlaw(order),
            _ => return Err("expected stencil7:N, stencil27:N or powerlaw:N".into()),
        };
        generator.order().map(|_| generator)
    }
}
