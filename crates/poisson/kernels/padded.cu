// What a solver on cuFFT does between the transforms of its padded grid. Each thread owns one element.
#include "warp.cuh"

struct Shapes { u64 cells[3], padded[3]; };

// The index in the padded grid of this thread's cell, if it has one.
__device__ inline bool find_cell(const Shapes& shapes, u64& padded_index) {
  const u64 row = thread_in_grid() / shapes.cells[2], x = row / shapes.cells[1];
  const u64 y = row - x * shapes.cells[1], z = thread_in_grid() - row * shapes.cells[2];
  padded_index = (x * shapes.padded[1] + y) * shapes.padded[2] + z;
  return x < shapes.cells[0];
}

extern "C" __global__ void pad(Shapes shapes, const double* __restrict__ cells, double* __restrict__ padded) {
  u64 index;
  if (find_cell(shapes, index)) padded[index] = cells[thread_in_grid()];
}

extern "C" __global__ void crop(Shapes shapes, const double* __restrict__ padded, double* __restrict__ cells) {
  u64 index;
  if (find_cell(shapes, index)) cells[thread_in_grid()] = padded[index];
}

// Entry m takes the offset min(m, M − m). No two cells are further apart than the table reaches.
extern "C" __global__ void mirror(Shapes shapes, const double* __restrict__ table, double* __restrict__ padded) {
  const u64 row = thread_in_grid() / shapes.padded[2], plane = row / shapes.padded[1];
  if (plane >= shapes.padded[0]) return;
  const u64 entry[3] = {plane, row - plane * shapes.padded[1], thread_in_grid() - row * shapes.padded[2]};
  u64 index = 0;
  bool inside = true;
#pragma unroll
  for (int d = 0; d < 3; d++) {
    const u64 offset = min(entry[d], shapes.padded[d] - entry[d]);
    inside &= offset < shapes.cells[d];
    index = index * shapes.cells[d] + offset;
  }
  padded[thread_in_grid()] = inside ? table[index] : 0.0;
}

extern "C" __global__ void keep_real(u64 count, const double2* __restrict__ spectrum, double scale,
                                     double* __restrict__ green) {
  if (thread_in_grid() < count) green[thread_in_grid()] = scale * spectrum[thread_in_grid()].x;
}

extern "C" __global__ void multiply(u64 count, const double* __restrict__ green, double2* __restrict__ spectrum) {
  const u64 index = thread_in_grid();
  if (index >= count) return;
  const double2 value = spectrum[index];
  spectrum[index] = {value.x * green[index], value.y * green[index]};
}
