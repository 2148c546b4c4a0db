//! Holds a GPU at full power: checked products in rotating types, beside checked sweeps of memory.

mod sampler;
mod schedule;

use std::time::{Duration, Instant};

use rankproof_gpu::{Device, Result};
use rankproof_numerics::Seeded;
use rankproof_report::hardware::{Mismatch, Sample, StressTest};

use crate::Planted;
use crate::health::Sensors;
use crate::memory::{Chunks, DeviceChunks, Pattern, Sweep};
use crate::products::{self, DeviceMultiplier, Multiplier, Product};
use sampler::{Sampler, Series};
use schedule::{Phase, Schedule};

/// However short the test is, health is judged on so many readings under steady load.
const FEWEST_STEADY_SAMPLES: u64 = 3;

/// The work that makes the load.
pub struct Load<M, C> {
    /// What computes the products.
    pub multiplier: M,
    /// The memory that is swept beside them, one chunk in each round.
    pub chunks: C,
}

impl Load<DeviceMultiplier, DeviceChunks> {
    /// Takes up to nine tenths of `bytes`, but no more than a test of this `duration` sweeps several times.
    pub fn on(device: &Device, bytes: u64, duration: Duration) -> Result<Self> {
        const BYTES_PER_SECOND: f64 = 20e9;
        // cuBLAS allocates when it loads a kernel.
        let bytes = bytes / 10 * 9;
        let multiplier = DeviceMultiplier::large(device, bytes)?;
        let swept = bytes.saturating_sub(multiplier.bytes()).min((BYTES_PER_SECOND * duration.as_secs_f64()) as u64);
        Ok(Self { multiplier, chunks: DeviceChunks::allocate(&device.fork()?, swept)? })
    }
}

impl<M: Multiplier, C: Chunks> Load<M, C> {
    /// One product and one sweep, each with new data, and their checks. Returns the operations too.
    fn round(&mut self, number: usize, data: Seeded, flips: bool) -> Result<(u64, Option<Mismatch>)> {
        let (precisions, lengths) = (self.multiplier.precisions(), self.chunks.lengths());
        let product = Product::new(precisions[number % precisions.len()], self.multiplier.order(), data.child(number));
        self.multiplier.multiply(&product)?;

        let written_in = |round| Pattern::random(data.child(round));
        let (expected, chunk) = (number.checked_sub(lengths.len()).map(written_in), number % lengths.len());
        let sweep = Sweep { expected, next: Some(written_in(number)), descending: false };
        self.chunks.sweep(chunk, lengths[chunk], sweep)?;

        let in_product = products::check(&mut self.multiplier, &product, flips)?;
        let in_memory = self.chunks.wrong_words()?.mismatch("random words under load");
        Ok((product.operations(), in_memory.or(in_product)))
    }
}

/// The stress test of one GPU. A burn runs it several times, and gets the record of all of them.
#[derive(Default)]
pub struct Stress {
    series: Series,
    rounds: u64,
    elapsed: Duration,
}

impl Stress {
    /// Runs rounds for `duration`, or until one is wrong. `on_sample` is called about ten times a second.
    pub fn run(
        &mut self,
        load: &mut Load<impl Multiplier, impl Chunks>,
        sensors: &impl Sensors,
        duration: Duration,
        seed: u64,
        planted: Option<Planted>,
        on_sample: &mut dyn FnMut(&Sample),
    ) -> Result<StressTest> {
        let (data, schedule) = (Seeded::new(seed, "stress").child(self.rounds as usize), Schedule::new(duration));
        let (mut rounds, mut mismatch) = (0, None);
        // cuBLAS loads each type's kernels at their first use, while the GPU idles.
        while mismatch.is_none() && rounds < load.multiplier.precisions().len() {
            (_, mismatch) = load.round(rounds, data, planted == Some(Planted::Bitflip))?;
            rounds += 1;
        }

        let (start, mut steady_samples) = (Instant::now(), 0);
        self.series.note_step(self.elapsed.as_secs_f64());
        std::thread::scope(|scope| {
            let sampler = Sampler::start(scope, sensors, self.elapsed, duration);
            while mismatch.is_none() && (start.elapsed() < duration || steady_samples < FEWEST_STEADY_SAMPLES) {
                let phase = schedule.phase(start.elapsed());
                if phase != Phase::Steady {
                    sampler.interrupt_steady_load();
                }
                if phase == Phase::Idle {
                    std::thread::sleep(Duration::from_millis(1));
                } else {
                    let operations;
                    (operations, mismatch) = load.round(rounds, data, false)?;
                    sampler.count(operations);
                    rounds += 1;
                }
                for sample in sampler.new_samples() {
                    steady_samples += u64::from(sample.steady);
                    on_sample(&sample);
                    self.series.push(sample);
                }
            }
            Ok(())
        })?;
        self.rounds += rounds as u64;
        self.elapsed += start.elapsed();
        Ok(StressTest {
            seconds: self.elapsed.as_secs_f64(),
            rounds: self.rounds,
            mean_watts: self.series.mean_watts(),
            limit_watts: sensors.limits().watts,
            samples: self.series.kept.clone(),
            mismatches: mismatch.into_iter().collect(),
        })
    }
}
