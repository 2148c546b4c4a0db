// One sweep over a chunk of memory: each word is checked against one pattern and replaced by the next.
// A block owns PAIRS_PER_BLOCK neighbouring pairs of 64-bit words.
#include "seeded.cuh"

constexpr int THREADS = 256;
constexpr int PAIRS_PER_THREAD = 4;
constexpr int PAIRS_PER_BLOCK = THREADS * PAIRS_PER_THREAD;

// As `Pattern` in memory/pattern.rs.
struct Pattern {
  u64 is_random, key, stride, inverted_bits;

  __device__ u64 word(u64 index) const { return (is_random ? scramble(key, index) : key + index * stride) ^ inverted_bits; }
};

// As `WrongWords` in memory.rs.
struct WrongWords {
  u64 count, bits, offset, expected, actual;
};

__device__ __noinline__ void record(WrongWords* wrong, u64 offset, u64 expected, u64 actual) {
  if (atomicAdd(&wrong->count, 1ull) == 0) wrong->offset = offset, wrong->expected = expected, wrong->actual = actual;
  if ((expected ^ actual) & ~__ldcg(&wrong->bits)) atomicOr(&wrong->bits, expected ^ actual);
}

// `offset` is that of the chunk, in bytes. Loads and stores go past L1, to L2 or to memory.
extern "C" __global__ void __launch_bounds__(THREADS)
    sweep(ulonglong2* pairs, u64 pair_count, u64 offset, u32 checks, Pattern expected, u32 writes, Pattern next,
          u32 descending, WrongWords* wrong) {
  const u64 block = descending ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  const u64 first = block * PAIRS_PER_BLOCK + threadIdx.x;
  // Hashing twice for an inversion would be slower than the memory is.
  const bool inverts = checks && expected.is_random && next.is_random && expected.key == next.key;
  const u64 inverted_bits = expected.inverted_bits ^ next.inverted_bits;

  ulonglong2 found[PAIRS_PER_THREAD];
#pragma unroll
  for (int turn = 0; turn < PAIRS_PER_THREAD; turn++)
    if (checks && first + turn * THREADS < pair_count) found[turn] = __ldcg(pairs + first + turn * THREADS);

#pragma unroll
  for (int turn = 0; turn < PAIRS_PER_THREAD; turn++) {
    const u64 pair = first + turn * THREADS, index = 2 * pair;
    if (pair >= pair_count) break;
    ulonglong2 right = {0, 0};
    if (checks) {
      right = {expected.word(index), expected.word(index + 1)};
      if (found[turn].x != right.x) record(wrong, offset + 8 * index, right.x, found[turn].x);
      if (found[turn].y != right.y) record(wrong, offset + 8 * index + 8, right.y, found[turn].y);
    }
    if (!writes) continue;
    __stcg(pairs + pair, inverts ? ulonglong2{right.x ^ inverted_bits, right.y ^ inverted_bits}
                                 : ulonglong2{next.word(index), next.word(index + 1)});
  }
}
