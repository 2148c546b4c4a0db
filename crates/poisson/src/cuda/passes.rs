//! The launches of `solve.cu`.

use rankproof_gpu::{Device, DeviceBuffer, DeviceSlice, During, Grid, Kernel, Parameter, Result, launch};
use rankproof_numerics::Memory;

use super::tiling::{POINT_BYTES, Schedule, Tiling};
use crate::{Passes, Share};

/// What the kernel declares for itself, rounded up.
const STATIC_SHARED_BYTES: usize = 64;
/// Fewer blocks run if their scratch areas in global memory would take more.
const OVERFLOW_BYTES: usize = 1 << 28;
/// The words of a `Counter` in `queue.cuh`.
const COUNTER_WORDS: usize = 4;

/// The transforms of one rank's share on a GPU.
#[derive(Debug)]
pub struct GpuPasses {
    share: Share,
    tiling: Tiling,
    /// All blocks that run at once.
    resident: Grid,
    solve: Kernel,
    /// Along x, y and z.
    green: [Kernel; 3],
    twiddles: DeviceBuffer<[f64; 2]>,
    overflow: DeviceBuffer<[f64; 2]>,
    ring: DeviceBuffer<[f64; 2]>,
    /// For each [`Job`].
    queues: Vec<Queue>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Job {
    Forward,
    Convolve,
    Inverse,
    All,
}

/// Counters run on from launch to launch, so each schedule has its own.
#[derive(Debug)]
struct Queue {
    schedule: Schedule,
    grid: Grid,
    counters: DeviceBuffer<u64>,
}

impl GpuPasses {
    pub(super) fn new(device: &Device, share: &Share) -> Result<Self> {
        let tiling = Tiling::new(&share.axes, device.most_shared_bytes()? - STATIC_SHARED_BYTES);
        let module = device.load(&tiling.source())?;
        let kernel = |name| {
            let kernel = module.kernel(name)?;
            kernel.allow_shared_bytes(tiling.shared_bytes()).map(|()| kernel)
        };
        let solve = kernel("solve")?;
        let overflow_points = if tiling.in_shared { 0 } else { tiling.scratch_points() };
        let resident = solve
            .resident_grid(tiling.threads, tiling.shared_bytes())?
            .at_most(OVERFLOW_BYTES.div_ceil((overflow_points * POINT_BYTES).max(1)));

        // A task's inputs are `lag` planes back. That must be behind the tasks that are running, and twice
        // as far is better while the ring stays in L2, of which each half holds a copy.
        let cache = device.cache_bytes()?;
        let running = resident.blocks[0].div_ceil(tiling.tasks_per_plane());
        let cached = cache * 2 / 5 / (tiling.spectrum_points() * POINT_BYTES);
        let lag = (cached / 3).clamp(running, 2 * running).min(share.own_ky);
        let ring = (3 * lag + 1).min(share.own_ky);
        let y_tiles = (share.own_x * share.axes[2].cells).div_ceil(tiling.lines[1]);
        let queue = |job: Job| {
            let count = |part: Job, count: usize| if job == part || job == Job::All { count } else { 0 };
            let (forward, inverse) = (count(Job::Forward, y_tiles), count(Job::Inverse, y_tiles));
            let planes = count(Job::Convolve, share.own_ky);
            let tasks = forward + planes * tiling.tasks_per_plane() + inverse;
            let (grid, tickets) = match tiling.small_planes {
                true => (Grid { blocks: [tasks, 1, 1], ..resident }, tasks - forward),
                false => (resident.at_most(tasks), tasks + resident.blocks[0].min(tasks)),
            };
            let schedule = Schedule {
                tickets: u32::try_from(tickets).during("planning the solve")?,
                forward_tiles: forward as u32,
                planes: planes as u32,
                inverse_tiles: inverse as u32,
                lag: lag as u32,
                ring: ring as u32,
            };
            Ok(Queue { schedule, grid, counters: device.zeros(COUNTER_WORDS * 3 * (1 + planes))? })
        };
        Ok(Self {
            queues: [Job::Forward, Job::Convolve, Job::Inverse, Job::All]
                .map(queue)
                .into_iter()
                .collect::<Result<_>>()?,
            green: [kernel("green_x")?, kernel("green_y")?, kernel("green_z")?],
            twiddles: device.upload(&tiling.twiddles())?,
            overflow: device.zeros(overflow_points * resident.blocks[0])?,
            ring: device.zeros(if tiling.small_planes { 0 } else { ring * tiling.spectrum_points() })?,
            share: share.clone(),
            tiling,
            resident,
            solve,
        })
    }

    /// The arrays are the charge, the lines or planes, Green's spectrum and the potential. It panics
    /// unless those that `job` uses have their lengths.
    ///
    /// # Safety
    /// The caller has exclusive access to those that `job` writes.
    unsafe fn run(&mut self, job: Job, [charge, planes, green, potential]: [&DeviceSlice<f64>; 4]) -> Result<()> {
        let share = &self.share;
        let cells_fit =
            |cells: &DeviceSlice<f64>| cells.len() == share.cells() && planes.len() == 2 * share.line_elements();
        let planes_fit = green.len() == share.green_elements() && planes.len() == 2 * share.plane_elements();
        let fits = match job {
            Job::Forward => cells_fit(charge),
            Job::Convolve => planes_fit,
            Job::Inverse => cells_fit(potential),
            Job::All => cells_fit(charge) && planes_fit && cells_fit(potential),
        };
        assert!(fits && planes.device_address().is_multiple_of(POINT_BYTES as u64), "the arrays do not fit the plan");
        let Queue { schedule, grid, counters } = &self.queues[job as usize];
        let (schedule, line_count) = (Parameter::of_struct(schedule), share.own_x * share.axes[2].cells);
        let Self { solve, overflow, twiddles, ring, .. } = &*self;
        // SAFETY: the lengths are checked above, and the workspace was made for this schedule and grid.
        unsafe {
            launch!(
                solve, *grid, schedule, counters, overflow, twiddles, line_count, charge, planes, green, ring,
                potential
            )
        }
    }

    /// # Safety
    /// `from` and `to` hold `lines` lines of the pass along `axis`, and the caller may write `to`.
    unsafe fn green_pass(
        &mut self,
        axis: usize,
        lines: usize,
        [from, to]: [&DeviceSlice<f64>; 2],
        scale: f64,
    ) -> Result<()> {
        let tiles = lines.div_ceil(self.tiling.lines[axis]);
        let most = if self.tiling.in_shared { tiles } else { self.resident.blocks[0].min(tiles) };
        let grid = Grid { blocks: [most, 1, 1], ..self.resident };
        // SAFETY: the caller answers for the arrays, and each block has a scratch area.
        unsafe { launch!(self.green[axis], grid, self.overflow, self.twiddles, lines, from, to, scale) }
    }
}

impl Passes<Device> for GpuPasses {
    fn forward(&mut self, charge: &DeviceSlice<f64>, lines: &mut DeviceSlice<f64>) -> Result<()> {
        let unused = &charge[..0];
        // SAFETY: it writes only the lines.
        unsafe { self.run(Job::Forward, [charge, lines, unused, unused]) }
    }

    fn convolve(&mut self, green: &DeviceSlice<f64>, planes: &mut DeviceSlice<f64>) -> Result<()> {
        let unused = &green[..0];
        // SAFETY: it writes only the planes.
        unsafe { self.run(Job::Convolve, [unused, planes, green, unused]) }
    }

    fn inverse(&mut self, lines: &DeviceSlice<f64>, potential: &mut DeviceSlice<f64>) -> Result<()> {
        let unused = &lines[..0];
        // SAFETY: it writes only the potential.
        unsafe { self.run(Job::Inverse, [unused, lines, unused, potential]) }
    }

    fn solve(
        &mut self,
        charge: &DeviceSlice<f64>,
        green: &DeviceSlice<f64>,
        planes: &mut DeviceSlice<f64>,
        potential: &mut DeviceSlice<f64>,
    ) -> Result<()> {
        // SAFETY: it writes only the planes and the potential.
        unsafe { self.run(Job::All, [charge, planes, green, potential]) }
    }

    fn green_lines(&mut self, table: &DeviceSlice<f64>, lines: &mut DeviceSlice<f64>) -> Result<()> {
        assert_eq!((table.len(), lines.len()), (self.share.cells(), self.share.line_elements()));
        // SAFETY: the lengths are checked above.
        unsafe { self.green_pass(1, self.share.own_x * self.share.axes[2].cells, [table, lines], 1.0) }
    }

    fn green_planes(&mut self, planes: &DeviceSlice<f64>, scale: f64, green: &mut DeviceSlice<f64>) -> Result<()> {
        assert_eq!((planes.len(), green.len()), (self.share.plane_elements(), self.share.green_elements()));
        let Share { axes: [x, _, z], own_ky, .. } = &self.share;
        let (x_lines, z_lines) = (own_ky * z.cells, own_ky * x.length);
        // SAFETY: the lengths are checked above.
        unsafe {
            self.green_pass(0, x_lines, [planes, green], 1.0)?;
            self.green_pass(2, z_lines, [green, green], scale)
        }
    }
}
