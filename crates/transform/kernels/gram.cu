// What the Gram matrix needs besides cuBLAS. Matrices are row-major.
#include "warp.cuh"

// Multiplies each row by its weight. A thread owns one element.
extern "C" __global__ void weigh_rows(u64 count, u64 columns, const double* __restrict__ rows,
                                      const double* __restrict__ weights, double* __restrict__ weighted) {
  const u64 index = thread_in_grid();
  if (index < count) weighted[index] = weights[index / columns] * rows[index];
}

// Copies the lower triangle onto the upper one. A block of WARP · WARP threads owns the tile in tile
// row blockIdx.y and tile column blockIdx.x, and turns it in shared memory.
extern "C" __global__ void mirror(u64 order, double* s) {
  __shared__ double tile[WARP][WARP + 1];
  if (blockIdx.x > blockIdx.y) return;
  const u64 top = u64(blockIdx.y) * WARP, left = u64(blockIdx.x) * WARP;
  const int line = warp_in_block();
  if (top + line < order && left + lane() < top + line) tile[line][lane()] = s[(top + line) * order + left + lane()];
  __syncthreads();
  if (top + lane() < order && left + line < top + lane()) s[(left + line) * order + top + lane()] = tile[lane()][line];
}
