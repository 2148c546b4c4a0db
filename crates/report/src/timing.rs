use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The times of a case's repeats.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Seconds {
    /// The median, by nearest rank.
    pub median: f64,
    /// The 90th percentile, by nearest rank.
    pub p90: f64,
    /// Every repeat, in order.
    pub samples: Vec<f64>,
}

impl Seconds {
    /// Summarises `samples`, of which there must be one or more.
    pub fn of(samples: Vec<f64>) -> Self {
        let mut sorted = samples.clone();
        sorted.sort_by(f64::total_cmp);
        let percentile = |percent: usize| sorted[(sorted.len() * percent).div_ceil(100) - 1];
        Self { median: percentile(50), p90: percentile(90), samples }
    }
}

/// The whole time that a case took, in its parts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Spent {
    /// Making the inputs, converting, planning, compiling kernels, and freeing it all.
    pub set_up: f64,
    /// The executions, timed or not.
    pub computing: f64,
    /// All else: poisoning outputs, fetching and digesting results, references and comparisons.
    pub checking: f64,
}

/// A median time and its 95% confidence interval, stored as `[low, median, high]`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "[f64; 3]", into = "[f64; 3]")]
pub struct Estimate {
    /// The lower end.
    pub low: f64,
    /// The median, by nearest rank.
    pub median: f64,
    /// The upper end.
    pub high: f64,
}

impl Estimate {
    /// From order statistics, which assume no distribution. Up to ten samples give their whole range.
    pub fn of(samples: &[f64]) -> Option<Self> {
        let mut sorted = samples.to_vec();
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len().checked_sub(1)?;
        // The number of samples below the true median is binomial: n/2 ± 1.96·√n/2.
        let count = sorted.len() as f64;
        let outside = (((count - 1.96 * count.sqrt()) / 2.0) as usize).saturating_sub(1);
        Some(Self { low: sorted[outside], median: sorted[last / 2], high: sorted[last - outside] })
    }

    /// The ratio to `base`, with the widest interval that both intervals allow.
    pub fn over(self, base: Self) -> Self {
        Self { low: self.low / base.high, median: self.median / base.median, high: self.high / base.low }
    }
}

/// A time for each rank. A rank that was not timed has none.
pub type RankSeconds = Vec<Option<Estimate>>;

/// The median of these `ranks`' own medians. Of two, it is the faster.
pub fn median_of_ranks(ranks: &[usize], seconds: &[Option<Estimate>]) -> Option<f64> {
    let medians: Vec<f64> = ranks.iter().filter_map(|&rank| Some((*seconds.get(rank)?)?.median)).collect();
    Some(Estimate::of(&medians)?.median)
}

impl From<[f64; 3]> for Estimate {
    fn from([low, median, high]: [f64; 3]) -> Self {
        Self { low, median, high }
    }
}

impl From<Estimate> for [f64; 3] {
    fn from(Estimate { low, median, high }: Estimate) -> Self {
        [low, median, high]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_go_by_nearest_rank() {
        let seconds = Seconds::of((1..=100).rev().map(f64::from).collect());
        assert_eq!((seconds.median, seconds.p90), (50.0, 90.0));
        assert_eq!(Seconds::of(vec![2.0]).p90, 2.0);
    }

    #[test]
    fn the_interval_of_a_hundred_samples_is_the_textbook_one() {
        let samples: Vec<f64> = (1..=100).map(f64::from).collect();
        assert_eq!(Estimate::of(&samples), Some([40.0, 50.0, 61.0].into()));
        assert_eq!(Estimate::of(&[3.0, 1.0, 2.0]), Some([1.0, 2.0, 3.0].into()));
        assert_eq!(Estimate::of(&[]), None);
    }
}
