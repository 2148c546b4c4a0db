//! Reads the sensors on a thread of its own, because NVML takes milliseconds, in which the GPU would idle.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::Scope;
use std::time::{Duration, Instant};

use rankproof_report::hardware::Sample;

use crate::health::Sensors;

/// What the load has done since the last sample.
#[derive(Default)]
struct Activity {
    operations: AtomicU64,
    was_interrupted: AtomicBool,
}

pub struct Sampler {
    activity: Arc<Activity>,
    samples: Receiver<Sample>,
    /// Dropping it ends the thread.
    _running: Sender<()>,
}

impl Sampler {
    /// The samples' times go on from `earlier`. A short `duration` gets them more often.
    pub fn start<'scope>(
        scope: &'scope Scope<'scope, '_>,
        sensors: &'scope impl Sensors,
        earlier: Duration,
        duration: Duration,
    ) -> Self {
        let interval = (duration / 100).clamp(Duration::from_millis(40), Duration::from_millis(100));
        let ((_running, until_dropped), (sender, samples)) = (mpsc::channel(), mpsc::channel());
        let activity = Arc::<Activity>::default();
        let (seen, start) = (activity.clone(), Instant::now());
        scope.spawn(move || {
            let mut before = earlier.as_secs_f64();
            while until_dropped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                let (reading, seconds) = (sensors.reading(), (earlier + start.elapsed()).as_secs_f64());
                let operations_per_second = seen.operations.swap(0, Relaxed) as f64 / (seconds - before);
                let steady = !seen.was_interrupted.swap(false, Relaxed);
                before = seconds;
                // The test may have ended meanwhile.
                let _ = sender.send(Sample { seconds, steady, operations_per_second, reading });
            }
        });
        Self { activity, samples, _running }
    }

    pub fn count(&self, operations: u64) {
        self.activity.operations.fetch_add(operations, Relaxed);
    }

    pub fn interrupt_steady_load(&self) {
        self.activity.was_interrupted.store(true, Relaxed);
    }

    pub fn new_samples(&self) -> impl Iterator<Item = Sample> {
        self.samples.try_iter()
    }
}

/// The samples that go into the report, and the mean power of all.
#[derive(Default)]
pub struct Series {
    pub kept: Vec<Sample>,
    count: u64,
    /// How often every second sample has been dropped.
    halvings: u32,
    /// When the load last stepped, or else began.
    last_step_seconds: f64,
    steady_watts: f64,
    steady_with_watts: u64,
}

impl Series {
    const MOST_KEPT: usize = 400;
    /// NVML's power lags the load by up to a fifth of a second.
    const SETTLING_SECONDS: f64 = 0.3;

    pub fn note_step(&mut self, seconds: f64) {
        self.last_step_seconds = seconds;
    }

    pub fn push(&mut self, sample: Sample) {
        if !sample.steady {
            self.note_step(sample.seconds);
        }
        if let Some(watts) = sample.reading.watts
            && sample.seconds >= self.last_step_seconds + Self::SETTLING_SECONDS
        {
            self.steady_watts += watts;
            self.steady_with_watts += 1;
        }
        if self.count.is_multiple_of(1 << self.halvings) {
            self.kept.push(sample);
        }
        self.count += 1;
        if self.kept.len() > Self::MOST_KEPT {
            self.kept = self.kept.drain(..).step_by(2).collect();
            self.halvings += 1;
        }
    }

    pub fn mean_watts(&self) -> Option<f64> {
        (self.steady_with_watts > 0).then(|| self.steady_watts / self.steady_with_watts as f64)
    }
}

#[cfg(test)]
mod tests {
    use rankproof_report::hardware::Reading;

    use super::*;

    #[test]
    fn a_long_series_is_thinned_evenly_and_its_mean_leaves_out_the_steps() {
        let mut series = Series::default();
        for second in 0..10_000 {
            let steady = second % 10 != 0;
            let reading = Reading { watts: Some(if steady { 700.0 } else { 100.0 }), ..Reading::default() };
            series.push(Sample { seconds: f64::from(second), steady, operations_per_second: 0.0, reading });
        }
        assert_eq!((series.kept.len(), series.mean_watts()), (313, Some(700.0)));
        assert!(series.kept.array_windows().all(|[one, next]| next.seconds - one.seconds == 32.0));
    }
}
