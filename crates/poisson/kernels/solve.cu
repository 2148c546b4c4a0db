// The passes of one grid. `tiling.rs` defines the macros: the three axes, THREADS and BLOCKS for each
// multiprocessor, SCRATCH points for each block, IN_SHARED and SMALL_PLANES.
//
// The arrays, slowest index first, where a 2 holds a real and an imaginary part:
//   charge, potential [x][y][z]        lines, planes [ky][x][z][2]
//   a plane's spectrum [kx][z][2][2]   Green's spectrum [ky][kx][kz]
#include "lines.cuh"
#include "queue.cuh"

using X = Axis<AXIS_X>;
using Y = Axis<AXIS_Y>;
using Z = Axis<AXIS_Z>;

constexpr i64 NX = X::CELLS, NY = Y::CELLS, NZ = Z::CELLS, LX = X::LENGTH, LZ = Z::LENGTH;
constexpr int Y_TWIDDLES = X::twiddles_before(X::LAST), Z_TWIDDLES = Y_TWIDDLES + Y::twiddles_before(Y::LAST);
constexpr int TWIDDLES = Z_TWIDDLES + Z::twiddles_before(Z::LAST);
// The real and the imaginary part of a plane do not mix. If they are small, each gets a block of its own.
constexpr int PARTS = SMALL_PLANES ? 1 : 2;
constexpr i64 X_LINES = PARTS * NZ, Z_LINES = 2 * PARTS * LX;
// In shared memory, rows are an odd number of elements apart, so that they fall into different banks.
constexpr i64 SPECTRUM_PITCH = SMALL_PLANES ? X_LINES | 1 : X_LINES, GREEN_PITCH = SMALL_PLANES ? LZ | 1 : LZ;
constexpr u32 X_TILES = (X_LINES + X::LINES - 1) / X::LINES, Z_TILES = (Z_LINES + Z::LINES - 1) / Z::LINES;

// The scratch area and the twiddles; with SMALL_PLANES also a plane's spectrum, and Green's.
extern __shared__ Complex shared[];

struct Workspace {
  Complex* scratch;
  const Complex* twiddles;

  // Lines that are too long for shared memory use this block's part of `overflow`.
  __device__ Workspace(Complex* overflow, const Complex* twiddles)
      : scratch(IN_SHARED ? shared : overflow + u64(blockIdx.x) * SCRATCH), twiddles(twiddles) {}

  __device__ Tile<X> x(u32 tile, u64 lines) const { return {scratch, twiddles, tile, lines}; }
  __device__ Tile<Y> y(u32 tile, u64 lines) const { return {scratch, twiddles + Y_TWIDDLES, tile, lines}; }
  __device__ Tile<Z> z(u32 tile, u64 lines) const { return {scratch, twiddles + Z_TWIDDLES, tile, lines}; }
};

// Where line (x, z) along y starts in an array of cells.
__device__ inline u64 first_cell(u64 line) { return line / NZ * NY * NZ + line % NZ; }

__device__ __forceinline__ void forward_y(Tile<Y> tile, u64 count, const double* charge, double* planes) {
  Complex* line = reinterpret_cast<Complex*>(planes) + tile.line;
  charge += first_cell(tile.line);
  tile.forward([&](int y) { return charge[y * NZ]; }, [&](int k, Complex value) { line[k * count] = value; });
}

__device__ __forceinline__ void inverse_y(Tile<Y> tile, u64 count, const double* planes, double* potential) {
  const Complex* line = reinterpret_cast<const Complex*>(planes) + tile.line;
  potential += first_cell(tile.line);
  tile.inverse([&](int k) { return line[k * count]; }, [&](int y, double value) { potential[y * NZ] = value; });
}

__device__ __forceinline__ void forward_x(Tile<X> tile, const double* plane, Complex* spectrum) {
  plane += tile.line * (2 / PARTS);
  spectrum += tile.line;
  tile.forward([&](int x) { return plane[x * 2 * NZ]; },
               [&](int k, Complex value) { spectrum[k * SPECTRUM_PITCH] = value; });
}

__device__ __forceinline__ void inverse_x(Tile<X> tile, const Complex* spectrum, double* plane) {
  plane += tile.line * (2 / PARTS);
  spectrum += tile.line;
  tile.inverse([&](int k) { return spectrum[k * SPECTRUM_PITCH]; },
               [&](int x, double value) { plane[x * 2 * NZ] = value; });
}

// So many neighbouring lines along z have the same kx, and so the same factors.
constexpr int LINES_PER_KX = 2 * PARTS;

__device__ __forceinline__ void convolve_z(Tile<Z> tile, const double* green, Complex* spectrum) {
  const u64 kx = tile.line / LINES_PER_KX;
  double* line = reinterpret_cast<double*>(spectrum + kx * SPECTRUM_PITCH) + tile.line % LINES_PER_KX;
  green += kx * GREEN_PITCH;
  tile.convolve([&](int z) { return line[LINES_PER_KX * z]; },
                [&](int k) { return SMALL_PLANES ? green[k] : __ldg(green + k); },
                [&](int z, double value) { line[LINES_PER_KX * z] = value; });
}

// A tile needs its factors only after its forward transform, by when they can be in L2.
__device__ inline void prefetch_factors(u32 tile, const double* green) {
  constexpr int PER_CACHE_LINE = 16;
  constexpr i64 PER_TILE = Z::LINES / LINES_PER_KX * LZ;
  const i64 end = min((tile + 1) * PER_TILE, LX * LZ);
  for (i64 index = tile * PER_TILE + threadIdx.x * PER_CACHE_LINE; index < end; index += THREADS * PER_CACHE_LINE)
    asm volatile("prefetch.global.L2 [%0];" ::"l"(green + index));
}

// Each wait empties the L1 cache, so the twiddles cannot stay there. The first warp draws a ticket meanwhile.
__device__ inline const Complex* keep_in_shared(const Complex* twiddles) {
  if (threadIdx.x >= WARP)
    for (int index = threadIdx.x - WARP; index < TWIDDLES; index += THREADS - WARP)
      shared[SCRATCH + index] = twiddles[index];
  return shared + SCRATCH;
}

// The passes that `schedule` has tasks for, in place on `planes`. The passes along y see that array as
// `line_count` lines.
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
    solve(Schedule schedule, Counters* counters, Complex* overflow, const Complex* twiddles, u64 line_count,
          const double* charge, double* planes, const double* green, Complex* ring, double* potential) {
#if SMALL_PLANES
  // Latency is all that counts here. Each block has the one task of its number, and so waits only for
  // blocks that were started before it. Those that wait draw a ticket, to learn the launch.
  if (blockIdx.x < schedule.forward_tiles) {
    forward_y(Workspace(overflow, twiddles).y(blockIdx.x, line_count), line_count, charge, planes);
    __syncthreads();
    if (threadIdx.x == 0) publish(counters->forward);
    return;
  }
  const u32 task = blockIdx.x - schedule.forward_tiles, parts = 2 * schedule.planes;
  const Workspace workspace(overflow, keep_in_shared(twiddles));
  const auto wait_for = [&](const Counter& counter, u32 tasks) {
    if (threadIdx.x == 0) await(counter, launch_of(draw_ticket(counters), schedule) * tasks);
    __syncthreads();
  };
  if (task >= parts) {
    wait_for(counters->planes, parts);
    return inverse_y(workspace.y(task - parts, line_count), line_count, planes, potential);
  }
  Complex* spectrum = shared + SCRATCH + TWIDDLES;
  double* factors = reinterpret_cast<double*>(spectrum + LX * SPECTRUM_PITCH);
  double* part = planes + task / 2 * NX * 2 * NZ + task % 2;
#pragma unroll
  for (int first = 0; first < LX * LZ; first += THREADS) {
    const u32 index = first + threadIdx.x;
    if (index < LX * LZ) factors[index / LZ * GREEN_PITCH + index % LZ] = __ldg(green + task / 2 * LX * LZ + index);
  }
  wait_for(counters->forward, schedule.forward_tiles);
  for (u32 tile = 0; tile < X_TILES; tile++, __syncthreads()) forward_x(workspace.x(tile, X_LINES), part, spectrum);
  for (u32 tile = 0; tile < Z_TILES; tile++, __syncthreads()) convolve_z(workspace.z(tile, Z_LINES), factors, spectrum);
  for (u32 tile = 0; tile < X_TILES; tile++, __syncthreads()) inverse_x(workspace.x(tile, X_LINES), spectrum, part);
  if (threadIdx.x == 0) publish(counters->planes);
#else
  __shared__ Task next;
  __shared__ u64 launch;
  const Queue<X_TILES, Z_TILES> queue{schedule, counters};
  const Workspace workspace(overflow, IN_SHARED ? keep_in_shared(twiddles) : twiddles);
  if (threadIdx.x == 0) launch = 0;
  while (true) {
    if (threadIdx.x == 0) next = queue.take(launch);
    __syncthreads();
    const Task task = next;
    if (task.pass == NONE) return;
    if (task.pass == FORWARD_Y) {
      forward_y(workspace.y(task.tile, line_count), line_count, charge, planes);
    } else if (task.pass == INVERSE_Y) {
      inverse_y(workspace.y(task.tile, line_count), line_count, planes, potential);
    } else {
      double* plane = planes + task.plane * NX * 2 * NZ;
      Complex* spectrum = ring + task.plane % schedule.ring * LX * SPECTRUM_PITCH;
      if (task.pass == FORWARD_X) {
        forward_x(workspace.x(task.tile, X_LINES), plane, spectrum);
      } else if (task.pass == INVERSE_X) {
        inverse_x(workspace.x(task.tile, X_LINES), spectrum, plane);
      } else {
        prefetch_factors(task.tile, green + task.plane * LX * LZ);
        convolve_z(workspace.z(task.tile, Z_LINES), green + task.plane * LX * LZ, spectrum);
      }
    }
    __syncthreads();
    // Another warp than the one that takes the next task, so that both wait at once.
    if (threadIdx.x == WARP) queue.finish(task);
  }
#endif
}

// to[k·to_stride] ← scale·Σ from[n·from_stride]·cos(2π·n(k + ¼)/L), with the term n = 0 halved: half
// the spectrum of the even sequence.
template <class A>
__device__ __forceinline__ void cosine_transform(Tile<A> tile, const double* from, i64 from_stride, double* to,
                                                 i64 to_stride, double scale) {
  tile.forward([&](int n) { return from[n * from_stride] * (n == 0 ? 0.5 : 1.0); },
               [&](int k, Complex value) { to[k * to_stride] = scale * value.x; });
  __syncthreads();
}

// The three passes that make Green's spectrum. Blocks stride over the tiles of `count` lines.
#define GREEN_PASS(name)                                                                                         \
  extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)                                                  \
      name(Complex* overflow, const Complex* twiddles, u64 count, const double* from, double* to, double scale)

// [x][y][z] to [ky][x][z].
GREEN_PASS(green_y) {
  for (u32 number = blockIdx.x; u64(number) * Y::LINES < count; number += gridDim.x) {
    const Tile<Y> tile = Workspace(overflow, twiddles).y(number, count);
    cosine_transform(tile, from + first_cell(tile.line), NZ, to + tile.line, count, scale);
  }
}

// [ky][x][z] to [ky][kx][z], with room for each line along z to grow.
GREEN_PASS(green_x) {
  for (u32 number = blockIdx.x; u64(number) * X::LINES < count; number += gridDim.x) {
    const Tile<X> tile = Workspace(overflow, twiddles).x(number, count);
    const u64 plane = tile.line / NZ, z = tile.line % NZ;
    cosine_transform(tile, from + plane * NX * NZ + z, NZ, to + plane * LX * LZ + z, LZ, scale);
  }
}

// [ky][kx][z] to [ky][kx][kz], which may be in place.
GREEN_PASS(green_z) {
  for (u32 number = blockIdx.x; u64(number) * Z::LINES < count; number += gridDim.x) {
    const Tile<Z> tile = Workspace(overflow, twiddles).z(number, count);
    cosine_transform(tile, from + tile.line * LZ, 1, to + tile.line * LZ, 1, scale);
  }
}
