// Copies rows between arrays with different pitches. Each thread owns one element.
#include "warp.cuh"

extern "C" __global__ void copy_rows(u64 count, u64 width, const double* __restrict__ from, u64 from_pitch,
                                     double* __restrict__ to, u64 to_pitch) {
  const u64 row = thread_in_grid() / width, column = thread_in_grid() % width;
  if (row < count) to[row * to_pitch + column] = from[row * from_pitch + column];
}
