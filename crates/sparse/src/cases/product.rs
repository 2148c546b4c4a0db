use anyhow::Result;
use rankproof_harness::{Evidence, Fault, Operands, Trial, Unsupported, Work};
use rankproof_numerics::bounds::dot_bound;
use rankproof_numerics::{Comparison, Memory};

use super::problem::{Operand, Problem};
use crate::{Error, Format, Kernels, Matrix};

pub(super) type Buffer<K> = <<K as Kernels>::Memory as Memory>::Buffer<f64>;

/// y = A·x in one format.
pub(super) struct Product<'a, K: Kernels> {
    memory: K::Memory,
    operand: &'a Operand,
    operands: Operands,
    first_row: usize,
    matrix: Matrix<K>,
    host_x: Vec<f64>,
    x: Buffer<K>,
    pub y: Buffer<K>,
}

impl<'a, K: Kernels> Product<'a, K> {
    pub fn new(kernels: &K, problem: &'a Problem, format: Format, operands: Operands) -> Result<Self> {
        let (memory, operand) = (kernels.memory().clone(), problem.operand(operands)?);
        let host_x = problem.group.agree(operand.x(problem.owned_columns()).map_err(anyhow::Error::from))?;
        let matrix =
            Matrix::new(&problem.group, kernels, &operand.rows, host_x.len(), format).map_err(|error| match error {
                Error::Unsupported(reason) => Unsupported(reason).into(),
                _ => anyhow::Error::from(error),
            })?;
        let (x, y) = (memory.upload(&host_x)?, memory.zeros(operand.rows.row_count())?);
        Ok(Self { memory, operand, operands, first_row: problem.own_rows().start, matrix, host_x, x, y })
    }
}

impl<K: Kernels> Trial for Product<'_, K> {
    fn reset(&mut self) -> Result<()> {
        self.matrix.halo.poison()?;
        self.memory.fill(&mut self.y, f64::NAN)?;
        Ok(self.memory.synchronize()?)
    }

    fn execute(&mut self, fault: &mut Fault) -> Result<()> {
        fault.offer_exchange(&mut self.matrix.halo);
        self.matrix.multiply(&self.x, &mut self.y)?;
        fault.offer(&self.memory, &mut self.y)?;
        Ok(self.memory.synchronize()?)
    }

    fn observe(&mut self, evidence: &mut Evidence) -> Result<()> {
        let (host_x, requested) = (&self.host_x, &self.matrix.requested_places);
        evidence.exchange("halo", &self.matrix.halo, |sent| {
            Comparison::same_bits(sent, |slot| host_x[requested[slot] as usize])
        })?;
        let expected = self.operand.reference()?;
        evidence.own("y", &self.memory, &self.y, self.first_row, |y| {
            let (rows, exact) = (&self.operand.rows, self.operands == Operands::Integers);
            Comparison::within(y, |row| {
                let bound =
                    if exact { 0.0 } else { dot_bound(rows.entries(row).len(), expected[row].sum_of_magnitudes) };
                (expected[row].value, bound)
            })
        })
    }

    fn work(&self) -> Work {
        Work { bytes: self.matrix.bytes_moved() as u64, flops: 2 * self.operand.rows.entry_count() as u64 }
    }
}
