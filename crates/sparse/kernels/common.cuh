// What the products share.
#pragma once
#include "warp.cuh"

// What fills a slot that holds no entry; see `layout.rs`. Such a slot never reads x.
constexpr u32 NO_COLUMN = 0xffffffffu;
__device__ inline bool is_padding(double value) { return __double_as_longlong(value) == -1; }

// A product that goes `backwards` starts on the part of the matrix that the last one left in the cache.
__device__ inline u32 block_number(u32 backwards) { return backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x; }

// A warp's sum in the tree of `tree.rs`.
template <class Term> __device__ inline double strided_sum(u32 count, Term term) {
  double sum = 0;
#pragma unroll 8
  for (u32 index = lane(); index < count; index += WARP) sum += term(index);
  return warp_sum(sum);
}
