// Exact sums and maxima of any terms, in one launch, with the result in host memory.
//
// A warp takes one batch of terms at a time. Each thread passes its terms through bins, as
// `Accumulator` in rankproof-numerics explains; the bins of a warp share their positions, so they
// merge as integers into the warp's own limbs in shared memory. Blocks merge with integer atomics,
// and the last block to finish writes to the host, which polls for it.
#pragma once
#include "warp.cuh"

namespace exact {

constexpr int THREADS = 256;
constexpr int WARPS = THREADS / WARP;

// The words of `ExactSum`.
constexpr int LIMBS = 68;
constexpr int NANS = LIMBS, POSITIVE_INFINITIES = LIMBS + 1, NEGATIVE_INFINITIES = LIMBS + 2;
constexpr int WORDS = LIMBS + 3;
constexpr i64 DIGIT_MASK = 0xffffffffll;

// The bins of `Accumulator`.
constexpr int GUARD_BITS = 11;
constexpr int BIN_WIDTH = 42;
constexpr int TERMS_PER_BIN = 960;
constexpr int HEADROOM_BITS = 2;
constexpr int HIGHEST_POSITION = 2045;
constexpr int MOST_BINS = HIGHEST_POSITION / BIN_WIDTH + 2;
constexpr int HIGHEST_EXPONENT = HIGHEST_POSITION - GUARD_BITS;
// Terms of like size need two bins, which live in registers. Deeper ones are in local memory.
constexpr int NEAR_BINS = 2;

// `Reducer` in Rust owns this memory. `totals` and `finished_blocks` are zero between launches.
struct Workspace {
  u64* totals;
  u32* finished_blocks;
  volatile i64* host;
};

__device__ inline double anchor(int position) { return __hiloint2double((position + 1) << 20 | 1 << 19, 0); }
__device__ inline int bin_position(int top, int level) { return max(top - level * BIN_WIDTH, 0); }
__device__ inline int exponent(double term) { return __double2hiint(term) >> 20 & 0x7ff; }

// Loops over terms count: NVRTC does not always unroll a range-based one, and then spills the terms.
template <int BATCH> __device__ inline int largest_exponent(const double (&terms)[BATCH]) {
  int largest = 0;
#pragma unroll
  for (int n = 0; n < BATCH; n++) largest = max(largest, __double2hiint(terms[n]) & 0x7fffffff);
  return largest >> 20;
}

// High words compare as floats do, which takes the magnitude for free. The largest are NaN as floats.
template <int BATCH> __device__ inline bool any_too_large_in_warp(const double (&terms)[BATCH], int top) {
  const float limit = __int_as_float((top - GUARD_BITS + 1) << 20);
  bool too_large = false;
#pragma unroll
  for (int n = 0; n < BATCH; n++) too_large |= !(fabsf(__int_as_float(__double2hiint(terms[n]))) < limit);
  return __any_sync(ALL_LANES, too_large);
}

template <int BATCH> __device__ inline bool any_left_in_warp(const double (&terms)[BATCH]) {
  u32 high = 0, low = 0;
#pragma unroll
  for (int n = 0; n < BATCH; n++) high |= __double2hiint(terms[n]), low |= __double2loint(terms[n]);
  return __any_sync(ALL_LANES, (high << 1 | low) != 0);
}

// Moves into `bin` what it can hold of each term. The intrinsics keep the compiler from fusing.
template <int BATCH> __device__ inline void absorb(double& bin, double (&terms)[BATCH]) {
#pragma unroll
  for (int n = 0; n < BATCH; n++) {
    const double sum = __dadd_rn(bin, terms[n]);
    terms[n] = __dsub_rn(terms[n], __dsub_rn(sum, bin));
    bin = sum;
  }
}

// The warp's sum of values below 2^52 in magnitude.
__device__ inline i64 sum_of_units(i64 units) {
#if __CUDA_ARCH__ >= 800
  constexpr int HALF = 26;
  const int high = __reduce_add_sync(ALL_LANES, int(units >> HALF));
  return i64(high) * (1 << HALF) + __reduce_add_sync(ALL_LANES, u32(units) % (1 << HALF));
#else
  return warp_sum(units);
#endif
}

// Adds the warp's total of `units` · 2^position to its limbs: three lanes take a digit each.
__device__ inline void deposit(i64* words, i64 units, int position) {
  units = sum_of_units(units);
  const int shift = position % 32;
  const i64 upper = units >> (32 - shift);
  const i64 digit = lane() == 0 ? i64(u64(units) << shift) & DIGIT_MASK : lane() == 1 ? upper & DIGIT_MASK : upper >> 32;
  if (lane() < 3) words[position / 32 + lane()] += digit;
  __syncwarp();
}

__device__ inline void empty_bin(i64* words, double bin, int position) {
  deposit(words, __double_as_longlong(bin) - __double_as_longlong(anchor(position)), position);
}

__device__ __noinline__ void empty_bins(i64* words, double first, double second, const double* deep, int top, int used) {
  empty_bin(words, first, top);
  empty_bin(words, second, bin_position(top, 1));
  for (int level = NEAR_BINS; level < used; level++) empty_bin(words, deep[level], bin_position(top, level));
}

// Takes a term that lies above every bin straight to the words, and returns what is left of it.
__device__ __noinline__ double remove_extreme(i64* words, double term) {
  const bool extreme = exponent(term) > HIGHEST_EXPONENT;
  u64 magnitude = 0;
  if (!isfinite(term)) {
    atomicExch((u64*)&words[isnan(term) ? NANS : term > 0 ? POSITIVE_INFINITIES : NEGATIVE_INFINITIES], 1);
  } else if (extreme) {
    const u64 mantissa = (__double_as_longlong(term) & ((1ull << 52) - 1)) | 1ull << 52;
    magnitude = mantissa << (exponent(term) - 1 - HIGHEST_EXPONENT);
  }
  const i64 sign = term < 0 ? -1 : 1;
  deposit(words, sign * i64(magnitude & DIGIT_MASK), HIGHEST_EXPONENT);
  deposit(words, sign * i64(magnitude >> 32), HIGHEST_EXPONENT + 32);
  return extreme ? 0.0 : term;
}

// One thread's share of one sum. All lanes of a warp call each method together.
struct Sum {
  i64* words;
  double* deep;
  double near[NEAR_BINS];
  int top = 0, used = 0, terms_left = 0;

  // Pad a short batch with zeros.
  template <int BATCH> __device__ void add(double (&terms)[BATCH]) {
    if (terms_left < BATCH || any_too_large_in_warp(terms, top)) move_bins(terms);
    terms_left -= BATCH;
#pragma unroll
    for (int level = 0; level < NEAR_BINS; level++) absorb(near[level], terms);
    for (int level = NEAR_BINS; any_left_in_warp(terms); level++) {
      double bin = level < used ? deep[level] : anchor(bin_position(top, level));
      absorb(bin, terms);
      deep[level] = bin;
      used = max(used, level + 1);
    }
  }

  __device__ void empty() {
    if (used > 0) empty_bins(words, near[0], near[1], deep, top, used);
  }

  template <int BATCH> __device__ void move_bins(double (&terms)[BATCH]) {
    empty();
    int largest = warp_max(largest_exponent(terms));
    if (largest > HIGHEST_EXPONENT) {
#pragma unroll
      for (int n = 0; n < BATCH; n++) terms[n] = remove_extreme(words, terms[n]);
      largest = warp_max(largest_exponent(terms));
    }
    top = min(largest + GUARD_BITS + HEADROOM_BITS, HIGHEST_POSITION);
#pragma unroll
    for (int level = 0; level < NEAR_BINS; level++) near[level] = anchor(bin_position(top, level));
    used = NEAR_BINS;
    terms_left = TERMS_PER_BIN;
  }
};

// One thread's share of one maximum: the twin of `Peak` in rankproof-numerics.
struct Peak {
  double largest = __longlong_as_double(i64(0xfffull << 52));
  // Comparisons miss NaN and the sign of zero. The maximum is negative only if every value is.
  int common_bits = -1;
  bool has_nan = false;

  __device__ void add(double value) {
    largest = value > largest ? value : largest;
    common_bits &= __double2hiint(value);
    has_nan |= isnan(value);
  }

  __device__ i64 key() const {
    constexpr i64 LARGEST = 0x7fffffffffffffffll;
    const i64 magnitude = __double_as_longlong(largest) & LARGEST;
    return has_nan ? LARGEST : common_bits < 0 ? ~magnitude : magnitude;
  }
};

// Counts this block as finished. One ordered atomic costs less than a plain one between two fences.
__device__ inline bool is_last_block(u32* finished_blocks) {
  u32 before;
  asm volatile("atom.acq_rel.gpu.inc.u32 %0, [%1], %2;" : "=r"(before) : "l"(finished_blocks), "r"(gridDim.x - 1) : "memory");
  return before == gridDim.x - 1;
}

// Merges the warps' words, then the blocks', and hands them to the host. Sums come first, then peaks.
template <int SUM_WORDS, int ALL_WORDS>
__device__ inline void publish(const i64 (&words)[WARPS][ALL_WORDS], const Workspace& workspace) {
  // Flipping the sign bit makes zero the least key, as `totals` needs.
  constexpr u64 SIGN = 1ull << 63;
#pragma unroll 1
  for (u32 word = threadIdx.x; word < ALL_WORDS; word += THREADS) {
    i64 merged = words[0][word];
#pragma unroll
    for (int warp = 1; warp < WARPS; warp++)
      merged = word < SUM_WORDS ? merged + words[warp][word] : max(merged, words[warp][word]);
    if (gridDim.x == 1) workspace.host[word] = merged;
    else if (word >= SUM_WORDS) atomicMax(&workspace.totals[word], merged ^ SIGN);
    else if (merged != 0) atomicAdd(&workspace.totals[word], merged);
  }
  if (gridDim.x == 1) return;

  __syncthreads();
  if (!__syncthreads_or(threadIdx.x == 0 && is_last_block(workspace.finished_blocks))) return;
#pragma unroll 1
  for (u32 word = threadIdx.x; word < ALL_WORDS; word += THREADS)
    workspace.host[word] = atomicExch(&workspace.totals[word], 0) ^ (word < SUM_WORDS ? 0 : SIGN);
}

// The same for a few small sums, with one trip to memory where `publish` makes three: each word counts
// its blocks in its low bits, and the block that completes it hands it on.
constexpr int COUNT_BITS = 7;
template <int ALL_WORDS>
__device__ inline void publish_counted(const i64 (&words)[WARPS][ALL_WORDS], const Workspace& workspace) {
#pragma unroll 1
  for (u32 word = threadIdx.x; word < ALL_WORDS; word += THREADS) {
    u64 share = 1;
#pragma unroll
    for (int warp = 0; warp < WARPS; warp++) share += u64(words[warp][word]) << COUNT_BITS;
    const u64 total = atomicAdd(&workspace.totals[word], share) + share;
    if (total % (1 << COUNT_BITS) == gridDim.x) workspace.totals[word] = 0, workspace.host[word] = i64(total) >> COUNT_BITS;
  }
}

// The body of a reduction kernel. The warps share out `batches`; for each, all lanes call
// `visit(batch, sums, peaks)`, which adds that batch's terms.
template <int SUMS, int PEAKS, class Visit>
__device__ inline void reduce(u64 batches, const Workspace& workspace, Visit visit) {
  constexpr int SUM_WORDS = SUMS * WORDS;
  __shared__ i64 words[WARPS][SUM_WORDS + PEAKS];
  i64* own_words = words[warp_in_block()];
  for (int word = lane(); word < SUM_WORDS; word += WARP) own_words[word] = 0;
  __syncwarp();

  double deep[SUMS > 0 ? SUMS : 1][MOST_BINS];
  Sum sums[SUMS > 0 ? SUMS : 1];
  Peak peaks[PEAKS > 0 ? PEAKS : 1];
#pragma unroll
  for (int sum = 0; sum < SUMS; sum++) sums[sum].words = own_words + sum * WORDS, sums[sum].deep = deep[sum];

  // The shuffle shows the compiler that the lanes stay together.
  const u32 warp_in_grid = blockIdx.x * WARPS + __shfl_sync(ALL_LANES, warp_in_block(), 0);
  for (u64 batch = warp_in_grid; batch < batches; batch += gridDim.x * WARPS) visit(batch, sums, peaks);

#pragma unroll
  for (int sum = 0; sum < SUMS; sum++) sums[sum].empty();
#pragma unroll
  for (int peak = 0; peak < PEAKS; peak++) {
    const i64 key = warp_max(peaks[peak].key());
    if (lane() == 0) own_words[SUM_WORDS + peak] = key;
  }
  __syncthreads();
  // With one batch for each warp, the limbs stay far below the 56 bits that the count leaves them.
  const bool small = gridDim.x > 1 && gridDim.x < 1 << COUNT_BITS && batches <= gridDim.x * WARPS;
  if (PEAKS == 0 && small) publish_counted(words, workspace);
  else publish<SUM_WORDS>(words, workspace);
}

}  // namespace exact
