//! When a CPU thread may take items from the GPUs' queue: only if it will be done before they are.

/// A thread must still be in time if it takes this much longer than expected.
const MARGIN: f64 = 1.5;

/// The seconds that one item is expected to take.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pace {
    /// On all GPUs together.
    gpus: f64,
    /// On one CPU thread: the slowest that was seen in the last batch, or else `cpu_guess`.
    cpu: f64,
    cpu_guess: f64,
    /// The slowest in this batch.
    cpu_seen: Option<f64>,
}

impl Pace {
    /// Guess low for the GPUs and high for the CPU: that errs towards the GPUs alone.
    pub fn guessed(gpus: f64, cpu: f64) -> Self {
        Self { gpus, cpu, cpu_guess: cpu, cpu_seen: None }
    }

    /// How many of the items that are `left` one of so many CPU `threads` may take.
    pub fn cpu_allowance(&self, left: usize, threads: usize) -> usize {
        let cpu = self.cpu_seen.unwrap_or(self.cpu);
        let seconds_left = left as f64 / (1.0 / self.gpus + threads as f64 / cpu);
        (seconds_left / (MARGIN * cpu)) as usize
    }

    /// Whether so many CPU `threads` would save clearly more than `overhead` seconds on `count` items.
    pub fn cpu_pays(&self, count: usize, threads: usize, overhead: f64) -> bool {
        (threads * self.cpu_allowance(count, threads)) as f64 * self.gpus > MARGIN * overhead
    }

    /// Whether a single item is done sooner on the CPU than behind so many `waiting` for the GPUs.
    pub fn cpu_is_sooner(&self, waiting: usize) -> bool {
        MARGIN * self.cpu < (waiting + 1) as f64 * self.gpus
    }

    pub fn saw_cpu(&mut self, seconds: f64) {
        self.cpu_seen = Some(self.cpu_seen.map_or(seconds, |slowest| slowest.max(seconds)));
    }

    /// One slow batch, such as the first, must not hand the next one to the CPU.
    pub fn saw_gpus(&mut self, seconds: f64) {
        self.gpus = seconds.min(MARGIN * self.gpus);
    }

    /// A CPU that was kept out goes back to the guess, so that one slow item does not bar it for good.
    pub fn end_batch(&mut self) {
        self.cpu = self.cpu_seen.take().unwrap_or(self.cpu_guess);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    /// When the last worker is done, on a simulated clock on which the GPUs take 1 for an item.
    fn finish_time(count: usize, threads: usize, expected_cpu: f64, actual_cpu: f64) -> f64 {
        const CHUNK: usize = 4;
        let (mut pace, mut left) = (Pace::guessed(1.0, expected_cpu), count);
        // Each worker's clock, and whether it still asks for items. The GPUs are worker 0.
        let mut workers = vec![(0.0f64, true); 1 + threads];
        while let Some((worker, (clock, asking))) =
            workers.iter_mut().enumerate().filter(|(_, (_, asking))| *asking).min_by(|a, b| a.1.0.total_cmp(&b.1.0))
        {
            if worker > 0 && *clock > 0.0 {
                pace.saw_cpu(actual_cpu);
            }
            let taken = CHUNK.min(if worker == 0 { left } else { pace.cpu_allowance(left, threads) });
            *clock += taken as f64 * if worker == 0 { 1.0 } else { actual_cpu };
            (left, *asking) = (left - taken, taken > 0);
        }
        assert_eq!(left, 0);
        workers.iter().map(|&(clock, _)| clock).fold(0.0, f64::max)
    }

    proptest! {
        #[test]
        fn the_cpu_never_delays_the_end(count in 0..3000usize, threads in 1..40usize, decades in -1.0..3.5, surprise in 0.2..MARGIN) {
            let cpu = 10f64.powf(decades);
            prop_assert!(finish_time(count, threads, cpu, surprise * cpu) <= count as f64 + 1e-6);
        }
    }

    #[test]
    fn threads_that_match_the_gpus_nearly_halve_a_long_batch() {
        assert!(finish_time(10_000, 20, 20.0, 20.0) < 5100.0);
    }

    #[test]
    fn one_slow_batch_is_soon_forgotten() {
        let mut pace = Pace::guessed(1.0, 10.0);
        pace.saw_gpus(1e6);
        assert_eq!(pace.cpu_allowance(10, 1), 0);
        pace.saw_cpu(1e6);
        pace.end_batch();
        assert_eq!(pace.cpu_allowance(1000, 1), 0);
        pace.end_batch();
        assert!(pace.cpu_allowance(1000, 1) > 0);
    }
}
