// Filling and digesting a buffer. Each thread strides over the whole of it.
#include "seeded.cuh"

extern "C" __global__ void fill(double* values, u64 count, double value) {
  for (u64 index = thread_in_grid(); index < count; index += threads_in_grid()) values[index] = value;
}

// Adds the digest of `values` to `total`, as `Digest::of` in rankproof-numerics defines it.
extern "C" __global__ void digest(const double* __restrict__ values, u64 count, u64 first_index, u64* total) {
  constexpr u64 CANONICAL_NAN = 0x7ff8ull << 48;
  u64 sum = 0;
#pragma unroll 4
  for (u64 index = thread_in_grid(); index < count; index += threads_in_grid()) {
    const double value = values[index];
    sum += scramble(isnan(value) ? CANONICAL_NAN : __double_as_longlong(value), first_index + index);
  }
  sum = warp_sum(sum);
  if (lane() == 0) atomicAdd(total, sum);
}
