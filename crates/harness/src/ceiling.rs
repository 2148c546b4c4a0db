//! The hardware's limits, measured on all ranks at once so that ranks that share hardware share them.

use std::time::Instant;

use anyhow::Result;
use rankproof_gpu::Device;
use rankproof_numerics::{Host, Memory, Seeded, threads};
use rankproof_ranks::{Group, Reduction};

use crate::Limit;
use crate::dgemm::{Dgemm, OnCpu, OnGpu};

const ATTEMPTS: usize = 3;
/// Elements to copy on a GPU or on a host's CPUs: far past the caches.
const DEVICE_COPY: usize = 1 << 26;
const HOST_COPY: usize = 1 << 24;
/// A DGEMM doubles in order until it takes this long, so that a card with weak f64 finishes too.
const DGEMM_SECONDS: f64 = 0.01;
const DGEMM_ORDERS: [usize; 6] = [256, 512, 1024, 2048, 4096, 8192];

/// Bytes or flops per second, summed over the ranks; on `device`, or else on the CPU. Collective.
pub(crate) fn measure(limit: Limit, group: &Group, device: Option<&Device>) -> Result<f64> {
    let per_rank = match (limit, device) {
        (Limit::Copy, Some(device)) => copy_rate(group, device, DEVICE_COPY)?,
        (Limit::Copy, None) => copy_rate(group, &Host, HOST_COPY / group.largest(group.node().size()))?,
        (Limit::Dgemm, Some(device)) => dgemm_rate(group, &OnGpu::new(device)?)?,
        (Limit::Dgemm, None) => dgemm_rate(group, &OnCpu)?,
    };
    Ok(per_rank * group.size() as f64)
}

fn copy_rate<M: Memory>(group: &Group, memory: &M, len: usize) -> Result<f64> {
    // Several copies in a row hide the launch.
    const COPIES: usize = 4;
    let (from, mut to) = (random_buffer(memory, len)?, memory.zeros(len)?);
    let seconds = best_seconds(group, memory, || (0..COPIES).try_for_each(|_| Ok(memory.copy(&from, &mut to)?)))?;
    Ok((COPIES * 2 * len * size_of::<f64>()) as f64 / seconds)
}

fn dgemm_rate(group: &Group, dgemm: &impl Dgemm) -> Result<f64> {
    let memory = dgemm.memory();
    let mut best_rate: f64 = 0.0;
    for n in DGEMM_ORDERS {
        let (a, mut c) = (random_buffer(memory, n * n)?, memory.zeros(n * n)?);
        let seconds = best_seconds(group, memory, || dgemm.multiply(n, &a, &a, &mut c))?;
        best_rate = best_rate.max(2.0 * (n as f64).powi(3) / seconds);
        if seconds > DGEMM_SECONDS {
            break;
        }
    }
    Ok(best_rate)
}

/// Zeros would draw less power and run faster. One random block, repeated, spares a long upload.
fn random_buffer<M: Memory>(memory: &M, len: usize) -> Result<M::Buffer<f64>> {
    const BLOCK: usize = 1_000_003;
    let data = Seeded::new(0, "ceiling");
    let block = memory.upload(&threads::tabulate(0..BLOCK.min(len), |index| data.real(index)))?;
    let mut buffer = memory.zeros(len)?;
    for start in (0..len).step_by(BLOCK) {
        let end = len.min(start + BLOCK);
        memory.copy(&block[0..end - start], &mut buffer[start..end])?;
    }
    memory.synchronize()?;
    Ok(buffer)
}

/// The slowest rank's time, in the best of a few attempts.
fn best_seconds(group: &Group, memory: &impl Memory, mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    let mut seconds = [0.0; ATTEMPTS];
    for attempt in &mut seconds {
        group.barrier();
        let start = Instant::now();
        work()?;
        memory.synchronize()?;
        // Ranks that take turns on one core would each see only their own turn.
        group.barrier();
        *attempt = start.elapsed().as_secs_f64();
    }
    group.reduce(&mut seconds, Reduction::Max);
    Ok(seconds.into_iter().fold(f64::INFINITY, f64::min))
}
