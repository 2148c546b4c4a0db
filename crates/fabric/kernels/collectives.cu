// Inputs and expected results of the collectives. Each thread strides over the whole buffer.
//
// All values are integers. In a sum, at most 16 ranks give an element a term that is not zero, and the
// terms are so small that every partial sum is exact in the element's type, in any order.
#include "seeded.cuh"

// As `Element` in nccl/data.rs.
enum Element : u32 { BF16, F32, I32 };

struct Data {
  u64 key;
  u32 element;
  // Of every `stride` ranks, one has a term for an element.
  u32 stride;
};

__device__ inline int term(Data data, u32 rank, u64 index) {
  if (rank % data.stride != index % data.stride) return 0;
  // 16 terms stay below 2^8, 2^24 and 2^31.
  const int bits = data.element == BF16 ? 4 : data.element == F32 ? 20 : 27;
  const u64 random = scramble(scramble(data.key, rank), index);
  const int magnitude = max(int(random & ((1u << bits) - 1)), 1);
  return random >> 63 ? -magnitude : magnitude;
}

__device__ inline u32 encode(Data data, int value) {
  if (data.element == I32) return value;
  return __float_as_uint(float(value)) >> (data.element == BF16 ? 16 : 0);
}

__device__ inline u32 load(Data data, const void* values, u64 index) {
  return data.element == BF16 ? static_cast<const u16*>(values)[index] : static_cast<const u32*>(values)[index];
}

// Writes the terms of `rank`. The one at `wrong_index` gets 1 added.
extern "C" __global__ void fill(Data data, void* values, u64 count, u32 rank, u64 wrong_index) {
  for (u64 index = thread_in_grid(); index < count; index += threads_in_grid()) {
    const u32 bits = encode(data, term(data, rank, index) + (index == wrong_index));
    if (data.element == BF16) static_cast<u16*>(values)[index] = bits;
    else static_cast<u32*>(values)[index] = bits;
  }
}

// With `summed_ranks`, element i must be the sum of those ranks' terms at `offset + i`. Without, it must be the
// term of rank i / block at `offset + i % block`. `wrong` counts the others, and then holds ~index of the first.
extern "C" __global__ void check(Data data, const void* values, u64 count, u32 summed_ranks, u64 block, u64 offset,
                                 u64* wrong) {
  for (u64 index = thread_in_grid(); index < count; index += threads_in_grid()) {
    int expected = summed_ranks ? 0 : term(data, index / block, offset + index % block);
    for (u32 rank = (offset + index) % data.stride; rank < summed_ranks; rank += data.stride)
      expected += term(data, rank, offset + index);
    if (load(data, values, index) != encode(data, expected)) {
      atomicAdd(&wrong[0], 1ull);
      atomicMax(&wrong[1], ~index);
    }
  }
}
