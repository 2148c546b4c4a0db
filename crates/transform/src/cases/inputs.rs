use std::ops::Range;

use rankproof_harness::{BadInput, InputArray, Operands};
use rankproof_numerics::bounds::exact_integer_bits;
use rankproof_numerics::{Host, Memory, Seeded, threads};
use rankproof_ranks::{Group, Partition, deadline};

use crate::Op;
use crate::plan::Plan;

type Given = Option<Box<dyn InputArray>>;

/// Where the items come from.
pub enum Batch {
    /// So many seeded items of so many rows and columns.
    Generated([usize; 3]),
    /// The user's, in the same layout.
    Given(Box<dyn InputArray>),
}

/// A batch and operands whose shapes chain.
pub struct Inputs {
    pub(super) count: usize,
    pub(super) plans: Vec<Plan>,
    /// In the order of [`Role`].
    given: [Given; 4],
}

#[derive(Clone, Copy, Debug, strum::Display)]
pub(super) enum Role {
    Batch,
    Left,
    Right,
    Weights,
}

impl Inputs {
    /// For one or more `ops`. Operands that are not given are generated, and the operators are then square.
    pub fn new(ops: &[Op], batch: Batch, left: Given, right: Given, weights: Given) -> Result<Self, BadInput> {
        assert!(!ops.is_empty(), "there is an operation");
        let ([count, n, x], batch) = match batch {
            Batch::Generated(shape) => (shape, None),
            Batch::Given(array) => (axes(&*array, "(count, rows, columns)")?, Some(array)),
        };
        if count == 0 {
            let name = name(std::slice::from_ref(&batch), [count, n, x]);
            return Err(BadInput(format!("{name}: the batch has no items, so there is nothing to check")));
        }
        let [left_shape, right_shape] =
            [&left, &right].map(|given| given.as_deref().map(|array| axes(array, "(rows, columns)")));
        let (left_shape, right_shape) = (left_shape.transpose()?, right_shape.transpose()?);
        if let Some(weights) = weights.as_ref().filter(|weights| weights.shape() != [count, n]) {
            let (name, shape) = (weights.name(), weights.shape());
            return Err(BadInput(format!(
                "{name} is {shape:?}, but a batch of {:?} needs {:?} weights",
                [count, n, x],
                [count, n]
            )));
        }
        let users: [&[Op]; 3] = [&[Op::LeftRight], &[Op::Right, Op::LeftRight], &[Op::Gram]];
        for (given, users) in [&left, &right, &weights].into_iter().zip(users) {
            if let Some(unused) = given.as_ref().filter(|_| !users.iter().any(|op| ops.contains(op))) {
                return Err(BadInput(format!("{} would not be used; it is for the op {}", unused.name(), users[0])));
            }
        }
        let given = [batch, left, right, weights];
        let plan = |&op: &Op| {
            let plan = Plan::new(
                op,
                left_shape.filter(|_| op == Op::LeftRight),
                [n, x],
                right_shape.filter(|_| op != Op::Gram),
            );
            let plan = plan.map_err(|error| BadInput(format!("{}: {error}", name(&given, [count, n, x]))))?;
            let bytes = [count, plan.item_len().max(plan.result_len()), size_of::<f64>()]
                .into_iter()
                .try_fold(1, usize::checked_mul);
            bytes
                .map(|_| plan)
                .ok_or_else(|| BadInput(format!("{count} items of {n}×{x} would not fit the address space")))
        };
        Ok(Self { count, plans: ops.iter().map(plan).collect::<Result<_, _>>()?, given })
    }

    pub(super) fn name(&self) -> String {
        name(&self.given, [self.count, self.plans[0].n, self.plans[0].x])
    }

    /// Whether `op` uses none of the user's arrays.
    pub(super) fn are_generated(&self, op: Op) -> bool {
        let [batch, left, right, weights] = self.given.each_ref().map(Option::is_none);
        batch
            && match op {
                Op::Right => right,
                Op::LeftRight => left && right,
                Op::Gram => weights,
            }
    }

    /// Refuses operands whose sums could overflow: whether they do would depend on their order. Collective.
    pub(super) fn check_range(&self, group: &Group) -> anyhow::Result<()> {
        // Generated values stay below 1.
        let [m, l, r, d] =
            self.given.each_ref().map(|given| given.as_deref().map_or(Ok(1.0), |array| largest_finite(group, array)));
        let (m, l, r, d) = (m?, l?, r?, d?);
        for plan in &self.plans {
            let [n, x, count] = [plan.n, plan.x, self.count].map(|size| size as f64);
            // The intermediate must stay in range too.
            let largest_sum = match plan.op {
                Op::Right => m * r * x,
                Op::LeftRight => l * m * n * (r * x).max(1.0),
                Op::Gram => d * m * (m * n * count).max(1.0),
            };
            if largest_sum > f64::MAX / 2.0 {
                let (name, op, largest) = (self.name(), plan.op, [l, r, d].into_iter().fold(m, f64::max));
                anyhow::bail!(BadInput(format!(
                    "{name}: the sums of the op {op} could overflow, with elements up to {largest:e}; scale the operands down"
                )));
            }
        }
        Ok(())
    }

    /// Fills `values` with these indices on the first axis of an operand.
    pub(super) fn read(
        &self,
        role: Role,
        plan: &Plan,
        operands: Operands,
        seed: u64,
        part: Range<usize>,
        values: &mut [f64],
    ) {
        if values.is_empty() {
            return;
        }
        if let Some(array) = self.given[role as usize].as_ref().filter(|_| operands == Operands::Reals) {
            let block: Vec<_> =
                std::iter::once(part).chain(array.shape()[1..].iter().map(|&length| 0..length)).collect();
            return array.read_into(&block, values);
        }
        let (data, width) = (Seeded::new(seed, &format!("transform {role}")), self.integer_bits(plan));
        let start = part.start * (values.len() / part.len());
        threads::for_pieces(values, threads::LIGHT_WORK, |first, piece| {
            piece
                .iter_mut()
                .zip(start + first..)
                .for_each(|(value, index)| *value = operands.generate(data, index, width));
            deadline::progress();
        });
    }

    /// The widest integers that leave every sum exact. Three factors share the bits that two would have.
    fn integer_bits(&self, plan: &Plan) -> u32 {
        let of_three =
            |terms: usize| (f64::MANTISSA_DIGITS.saturating_sub(terms.next_power_of_two().ilog2()) / 3).max(2);
        match plan.op {
            Op::Right => exact_integer_bits(plan.x),
            Op::LeftRight => of_three(plan.n * plan.x),
            Op::Gram => of_three(self.count * plan.n),
        }
    }
}

/// The largest finite magnitude in `array`. The ranks share the reading. Collective.
fn largest_finite(group: &Group, array: &dyn InputArray) -> anyhow::Result<f64> {
    let mut block: Vec<_> = array.shape().iter().map(|&length| 0..length).collect();
    let own = Partition::even(block[0].len(), group.size()).range(group.rank());
    let mut values: Vec<f64> =
        group.agree(Host.zeros(array.shape()[1..].iter().product()).map_err(anyhow::Error::from))?;
    let mut largest: f64 = 0.0;
    for first in own {
        block[0] = first..first + 1;
        array.read_into(&block, &mut values);
        largest =
            values.iter().filter(|value| value.is_finite()).fold(largest, |largest, value| largest.max(value.abs()));
    }
    Ok(group.all_gather(&largest).into_iter().fold(0.0, f64::max))
}

fn axes<const N: usize>(array: &dyn InputArray, wanted: &str) -> Result<[usize; N], BadInput> {
    let (name, shape) = (array.name(), array.shape());
    shape.try_into().map_err(|_| BadInput(format!("{name} is {shape:?}, but it needs {N} axes: {wanted}")))
}

fn name(given: &[Given], [count, n, x]: [usize; 3]) -> String {
    let files: Vec<_> = given.iter().flatten().map(|array| array.name()).collect();
    format!("{} {count}x{n}x{x}", files.join(",")).trim_start().into()
}
