// Filling and digesting a buffer. Each thread strides over the whole of it.
#include "seeded.cuh"

extern "C" __global__ void fill(double* values, u64 count, double value) {
  for (u64 index = thread_in_grid(); index < count; index += threads_in_grid()) values[index] = value;
}

// Adds the digest of `values` to `total`, as `Digest::of_bits` in rankproof-numerics defines it.
extern "C" __global__ void digest(const double* __restrict__ values, u64 count, u64 first_index, u64* total) {
  u64 sum = 0;
#pragma unroll 4
  for (u64 index = thread_in_grid(); index < count; index += threads_in_grid())
    sum += scramble(__double_as_longlong(values[index]), first_index + index);
  sum = warp_sum(sum);
  if (lane() == 0) atomicAdd(total, sum);
}
