//! Writes patterns to all free memory, waits, and reads them back.

mod cuda;
mod pattern;
mod plan;

use std::time::{Duration, Instant};

use bytemuck::{Pod, Zeroable};
use rankproof_gpu::Result;
use rankproof_numerics::Seeded;
use rankproof_report::hardware::{MemoryTest, Mismatch, Part};

use crate::Planted;
pub(crate) use cuda::SOURCE;
pub use cuda::{DeviceChunks, share_of_free_bytes};
pub use pattern::Pattern;
pub use plan::Plan;
use plan::{Contents, Step};

const WORD_BYTES: u64 = size_of::<u64>() as u64;

/// Memory under test, as chunks of 64-bit words. Work on it is queued, and done in order.
pub trait Chunks {
    /// The words of each chunk. No chunk is longer than the one before it.
    fn lengths(&self) -> Vec<usize>;

    /// All the device's memory, in use or not.
    fn total_bytes(&self) -> u64;

    /// The words that the L2 cache keeps between two sweeps.
    fn cache_words(&self) -> usize;

    /// Queues a sweep over the first `words` of a chunk.
    fn sweep(&mut self, chunk: usize, words: usize, sweep: Sweep) -> Result<()>;

    /// Queues a copy into the next chunk, which it fills.
    fn copy_to_next(&mut self, chunk: usize) -> Result<()>;

    /// Flips the lowest bit of a word.
    fn flip(&mut self, chunk: usize, word: usize) -> Result<()>;

    /// Waits for the queued work, and tells what all sweeps so far have found.
    fn wrong_words(&mut self) -> Result<WrongWords>;
}

/// What one pass does to each word.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sweep {
    /// It is compared with this.
    pub expected: Option<Pattern>,
    /// Then it is replaced with this.
    pub next: Option<Pattern>,
    /// Whether the pass goes from the last word to the first.
    pub descending: bool,
}

/// The words that differed from their pattern.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct WrongWords {
    /// How many did.
    pub count: u64,
    /// The bits that were wrong in any of them.
    pub bits: u64,
    /// Where the first that was found lies, in bytes from the start of the first chunk.
    pub offset: u64,
    /// What it should have held.
    pub expected: u64,
    /// What it held.
    pub actual: u64,
}

impl WrongWords {
    /// `contents` reads like "random words".
    pub(crate) fn mismatch(self, contents: &str) -> Option<Mismatch> {
        let Self { count, bits, offset, expected, actual } = self;
        (count > 0).then(|| Mismatch {
            part: Part::Memory { memory_offset: offset, bits: format!("{bits:#x}") },
            detail: format!("{contents}: expected {expected:#018x}, found {actual:#018x}; wrong words: {count}"),
        })
    }
}

/// Runs `plan` until its end or the first wrong word. `progress` is called at least once a second.
pub fn test(
    chunks: &mut impl Chunks,
    plan: Plan,
    seed: u64,
    planted: Option<Planted>,
    progress: &mut dyn FnMut(),
) -> Result<MemoryTest> {
    let lengths = chunks.lengths();
    let tested_bytes = WORD_BYTES * lengths.iter().sum::<usize>() as u64;
    let data = Seeded::new(seed, "memory");
    let mut run = Run { chunks, lengths, data, held: None, moved_bytes: 0, busy: Duration::ZERO };
    let mut mismatch = None;
    for (number, step) in plan.steps().into_iter().enumerate() {
        mismatch = match step {
            Step::Sweep { next, descending } => run.sweep_all(next, descending)?,
            Step::MoveBlocks => run.move_blocks()?,
            Step::Cache => run.sweep_cache()?,
            Step::Pause(duration) => {
                pause(duration, progress);
                None
            }
        };
        if mismatch.is_some() {
            break;
        }
        if number == 0 && planted == Some(Planted::Bitflip) {
            let middle = run.lengths.len() / 2;
            run.chunks.flip(middle, run.lengths[middle] / 2)?;
        }
        progress();
    }
    Ok(MemoryTest {
        tested_bytes,
        total_bytes: run.chunks.total_bytes(),
        bytes_per_second: run.moved_bytes as f64 / run.busy.as_secs_f64(),
        mismatches: mismatch.into_iter().collect(),
    })
}

fn pause(duration: Duration, progress: &mut dyn FnMut()) {
    let start = Instant::now();
    while let Some(left) = duration.checked_sub(start.elapsed()) {
        std::thread::sleep(left.min(Duration::from_millis(500)));
        progress();
    }
}

struct Run<'a, C> {
    chunks: &'a mut C,
    lengths: Vec<usize>,
    data: Seeded,
    /// What the memory should hold now.
    held: Option<Contents>,
    moved_bytes: u64,
    busy: Duration,
}

impl<C: Chunks> Run<'_, C> {
    fn pattern(&self, contents: Contents, chunk: usize) -> Pattern {
        contents.pattern(self.data.child(chunk), offset_of(&self.lengths, chunk))
    }

    /// Checks what the memory holds, and writes `next`.
    fn sweep_all(&mut self, next: Option<Contents>, descending: bool) -> Result<Option<Mismatch>> {
        let (start, count) = (Instant::now(), self.lengths.len());
        let held = std::mem::replace(&mut self.held, next);
        for chunk in (0..count).map(|turn| if descending { count - 1 - turn } else { turn }) {
            let [expected, next] = [held, next].map(|contents| contents.map(|contents| self.pattern(contents, chunk)));
            self.chunks.sweep(chunk, self.lengths[chunk], Sweep { expected, next, descending })?;
            self.moved_bytes += WORD_BYTES * (self.lengths[chunk] * expected.iter().chain(&next).count()) as u64;
        }
        let wrong = self.chunks.wrong_words()?;
        self.busy += start.elapsed();
        Ok(held.and_then(|held| wrong.mismatch(&held.to_string())))
    }

    /// Moves every chunk's contents to the next chunk with the driver's copies, and checks them there.
    fn move_blocks(&mut self) -> Result<Option<Mismatch>> {
        let held = self.held.take().expect("the plan writes before it moves");
        for chunk in (0..self.lengths.len() - 1).rev() {
            self.chunks.copy_to_next(chunk)?;
        }
        for chunk in 0..self.lengths.len() {
            let expected = Some(self.pattern(held, chunk.saturating_sub(1)));
            self.chunks.sweep(chunk, self.lengths[chunk], Sweep { expected, ..Sweep::default() })?;
        }
        Ok(self.chunks.wrong_words()?.mismatch("moved blocks"))
    }

    /// Inverts the start of each chunk back and forth, so that it stays in the cache. Other chunks use other lines.
    fn sweep_cache(&mut self) -> Result<Option<Mismatch>> {
        for chunk in 0..self.lengths.len() {
            let (words, first) =
                (self.chunks.cache_words().min(self.lengths[chunk]), Pattern::random(self.data.child(chunk)));
            let contents = [None, Some(first), Some(first.inverse()), Some(first), None];
            for &[expected, next] in contents.array_windows() {
                self.chunks.sweep(chunk, words, Sweep { expected, next, descending: false })?;
            }
        }
        Ok(self.chunks.wrong_words()?.mismatch("random words in the L2 cache"))
    }
}

/// The bytes before a chunk.
pub fn offset_of(lengths: &[usize], chunk: usize) -> u64 {
    WORD_BYTES * lengths[..chunk].iter().sum::<usize>() as u64
}
