//! Tells a slowdown from the noise between runs, for `compare`, `run --baseline` and `ci/bench-compare`.
//!
//! A run counts as one time, because its repeats share whatever made that run fast or slow. All statistics are
//! of the times' logarithms, and are medians, so that one disturbed run does not count.

use rankproof_report::Estimate;

/// At most this share of comparisons has any interval that misses its true ratio, if the noise is normal.
const MISSED_SHARE: f64 = 0.05;
/// A machine drifts, so runs that follow each other are worth no more than this many independent ones.
const MOST_INDEPENDENT_RUNS: usize = 3;
/// The standard deviation of a normal distribution over its median absolute deviation.
const DEVIATION_PER_MEDIAN: f64 = 1.4826;
/// The standard error of a median over that of a mean.
const MEDIAN_PER_MEAN: f64 = 1.2533;

/// The times, or the ratios, of one case in several runs.
#[derive(Clone, Copy, Debug)]
pub struct Runs {
    count: usize,
    log_median: f64,
    /// The standard deviation of one run.
    noise: f64,
}

impl Runs {
    /// There are none without `values`.
    pub fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let logs: Vec<f64> = values.into_iter().map(f64::ln).collect();
        let log_median = median(logs.clone())?;
        let deviation = median(logs.iter().map(|log| (log - log_median).abs()).collect())?;
        Some(Self { count: logs.len(), log_median, noise: DEVIATION_PER_MEDIAN * deviation })
    }

    /// The middle one of its values.
    pub fn median(self) -> f64 {
        self.log_median.exp()
    }

    /// The same, with a median of at least `least`.
    pub fn at_least(self, least: f64) -> Self {
        Self { log_median: self.log_median.max(least.ln()), ..self }
    }
}

fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    Some(values.get(values.len() / 2)?.midpoint(values[(values.len() - 1) / 2]))
}

/// The standard error of the median of `count` runs, in units of one run's noise.
fn error_of_median(count: usize) -> f64 {
    (if count > 2 { MEDIAN_PER_MEAN } else { 1.0 }) / (count as f64).sqrt()
}

/// What a ratio of times means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// By more than the threshold, and more than noise explains.
    Faster,
    /// Within the threshold, or faster within the noise.
    Unchanged,
    /// Slower by more than the threshold, but noise could explain it.
    Unsure,
    /// By more than the threshold, and more than noise explains.
    Slower,
}

/// The rule for all times of one comparison.
#[derive(Clone, Copy, Debug)]
pub struct Gate {
    /// How much slower a case may get; 0.1 is 10%.
    pub threshold: f64,
    /// How many times are compared. The more there are, the further noise takes the worst of them.
    pub times: usize,
}

impl Gate {
    /// The time of `new` over that of `base`. A few runs can agree by chance, so one run is taken to have a
    /// relative noise of at least `least_noise`.
    pub fn ratio(self, base: Runs, new: Runs, least_noise: f64) -> Estimate {
        let [of_base, of_new] = [base, new].map(|runs| error_of_median(runs.count.min(MOST_INDEPENDENT_RUNS)));
        let noise = least_noise.max(base.noise).max(new.noise);
        self.interval(new.log_median - base.log_median, noise * of_base.hypot(of_new))
    }

    /// The same from `ratios` of runs that were made in turns, in which drift cancels.
    pub fn paired_ratio(self, ratios: Runs, least_noise: f64) -> Estimate {
        self.interval(ratios.log_median, least_noise.max(ratios.noise) * error_of_median(ratios.count))
    }

    /// A normal variable lies z standard deviations above its mean with a chance below exp(-z²/2).
    fn interval(self, log_ratio: f64, standard_error: f64) -> Estimate {
        let z = (2.0 * (self.times.max(1) as f64 / MISSED_SHARE).ln()).sqrt();
        [-z, 0.0, z].map(|deviations| (log_ratio + deviations * standard_error).exp()).into()
    }

    /// What a ratio from this gate means.
    pub fn outcome(self, Estimate { low, median, high }: Estimate) -> Outcome {
        match 1.0 + self.threshold {
            limit if median > limit && low > 1.0 => Outcome::Slower,
            limit if median > limit => Outcome::Unsure,
            limit if median * limit < 1.0 && high < 1.0 => Outcome::Faster,
            _ => Outcome::Unchanged,
        }
    }
}
