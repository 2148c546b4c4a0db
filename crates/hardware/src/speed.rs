//! Measures the rates that have a nominal value. Every timed result is checked.

mod nominal;

use std::time::{Duration, Instant};

use rankproof_gpu::{Device, Pinned, Result};
use rankproof_numerics::{Memory, Seeded};
use rankproof_report::hardware::{Mismatch, Part, Path, Precision, Rate, Speed};

use crate::Planted;
use crate::health::Sensors;
use crate::memory::{Chunks, DeviceChunks, Pattern, Sweep};
use crate::products::{self, DeviceMultiplier, Multiplier, Product};
pub use nominal::Model;

const FEWEST_ATTEMPTS: usize = 4;
/// Far past any L2 cache.
const COPY_BYTES: u64 = 512 << 20;
/// In less memory the copy and the product are so small that they have no nominal rate.
const FEWEST_BYTES: u64 = 4 * COPY_BYTES;
/// Long enough to time the link and not the launch.
const LINK_WORDS: usize = 2 << 20;

/// Measures each path for at least `span`, in no more than `bytes` of device memory.
pub fn measure(
    device: &Device,
    sensors: &impl Sensors,
    bytes: u64,
    span: Duration,
    seed: u64,
    planted: Option<Planted>,
) -> Result<Speed> {
    let mut speed = Speed {
        processes: sensors.processes(),
        is_partition: sensors.is_partition(),
        limits: sensors.limits(),
        ..Speed::default()
    };
    let timer = Timer { device, span, planted, data: Seeded::new(seed, "speed") };
    let (memory, tensor) = (timer.copy(bytes, &mut speed.mismatches)?, timer.product(sensors, bytes, &mut speed)?);
    let [upload, download] = timer.host_link(&mut speed.mismatches)?;
    let measured = [(Path::Memory, memory), (Path::Tensor, tensor), (Path::Upload, upload), (Path::Download, download)];

    let model = Model::of(device, &speed.limits, sensors.encrypts_transfers())?;
    let is_full_size = |path| bytes >= FEWEST_BYTES || matches!(path, Path::Upload | Path::Download);
    let nominal = |path| model.nominal_rate(path).filter(|_| is_full_size(path));
    let rate = |(path, measured)| Rate { path, nominal: nominal(path), measured, retest: None };
    // Another process may have come or gone meanwhile.
    Ok(Speed {
        rates: measured.into_iter().map(rate).collect(),
        processes: speed.processes.max(sensors.processes()),
        ..speed
    })
}

/// Adds a second measurement of the same GPU to the first.
pub fn add_retest(first: &mut Speed, again: Speed) {
    first.rates.iter_mut().zip(again.rates).for_each(|(rate, again)| rate.retest = Some(again.measured));
    first.mismatches.extend(again.mismatches);
    (first.processes, first.reading) = (first.processes.max(again.processes), again.reading);
}

struct Timer<'a> {
    device: &'a Device,
    span: Duration,
    planted: Option<Planted>,
    data: Seeded,
}

impl Timer<'_> {
    /// `amount` over the shortest time of the work that `queue` queues. Noise only ever adds time.
    fn best_rate(&self, amount: u64, mut queue: impl FnMut() -> Result<()>) -> Result<f64> {
        let executions = if self.planted == Some(Planted::Slow) { 2 } else { 1 };
        let (start, mut times) = (Instant::now(), Vec::new());
        while times.len() < FEWEST_ATTEMPTS || start.elapsed() < self.span {
            // The GPU is busy with this one while the timed one is launched.
            queue()?;
            times.push(self.device.time(|| (0..executions).try_for_each(|_| queue()))?);
        }
        Ok(amount as f64 / times.into_iter().min().expect("there were attempts").as_secs_f64())
    }

    fn copy(&self, bytes: u64, mismatches: &mut Vec<Mismatch>) -> Result<f64> {
        let mut chunks = DeviceChunks::allocate(self.device, bytes.min(2 * COPY_BYTES))?;
        let (words, pattern) = (chunks.lengths()[0] / 2, Some(Pattern::random(self.data)));
        chunks.sweep(0, words, Sweep { next: pattern, ..Sweep::default() })?;
        let (first, second) = chunks.words(0).split_at_mut(words);
        let rate = self.best_rate(2 * first.bytes() as u64, || self.device.copy(first, second))?;
        self.device.clear(first)?;
        self.device.copy(second, first)?;
        if self.planted == Some(Planted::Bitflip) {
            chunks.flip(0, words / 2)?;
        }
        chunks.sweep(0, words, Sweep { expected: pattern, ..Sweep::default() })?;
        mismatches.extend(chunks.wrong_words()?.mismatch("a timed copy"));
        Ok(rate)
    }

    fn product(&self, sensors: &impl Sensors, bytes: u64, speed: &mut Speed) -> Result<f64> {
        let mut multiplier = DeviceMultiplier::large(self.device, bytes)?;
        let product = Product::new(Precision::F16, multiplier.order(), self.data);
        multiplier.multiply(&product)?;
        let rate = self.best_rate(product.operations(), || multiplier.multiply_again(&product))?;
        // The clocks are read while the GPU still works.
        (0..FEWEST_ATTEMPTS).try_for_each(|_| multiplier.multiply_again(&product))?;
        speed.reading = sensors.reading();
        speed.mismatches.extend(products::check(&mut multiplier, &product, false)?);
        Ok(rate)
    }

    /// To the GPU, and back.
    fn host_link(&self, mismatches: &mut Vec<Mismatch>) -> Result<[f64; 2]> {
        let (mut on_host, mut on_gpu) = (Pinned::zeros(self.device, LINK_WORDS)?, self.device.zeros(LINK_WORDS)?);
        on_host.iter_mut().enumerate().for_each(|(index, word)| *word = self.data.bits(index));
        let bytes = on_gpu.bytes() as u64;
        // SAFETY: timing waits for the copies, as does dropping `on_host` after an error.
        let upload = self.best_rate(bytes, || unsafe { self.device.queue_write(&on_host, &mut on_gpu) })?;
        on_host.fill(0);
        // SAFETY: as above.
        let download = self.best_rate(bytes, || unsafe { self.device.queue_read(&on_gpu, &mut on_host) })?;
        mismatches.extend((0..LINK_WORDS).find(|&index| on_host[index] != self.data.bits(index)).map(|index| {
            Mismatch {
                part: Part::Path { path: Path::Download },
                detail: format!(
                    "word {index} left as {:#018x} and came back as {:#018x}",
                    self.data.bits(index),
                    on_host[index]
                ),
            }
        }));
        Ok([upload, download])
    }
}
