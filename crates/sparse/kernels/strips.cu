// y = A·x for scattered rows, in the strips of `strips.rs`.
//
// A block owns a strip, and keeps its running sums in shared memory. In each round, a thread adds one
// product to a sum that no other thread has in that round.
#include "common.cuh"

// The constant and structs of `strips.rs`.
constexpr int ROUND = 1024;
struct Strip {
  u32 first_row, rows, first_chunk, chunks, first_round, rounds;
};
struct LongRow {
  u32 row, first_chunk, chunks;
};

constexpr int ROUNDS_IN_FLIGHT = 4;
constexpr int WARPS = ROUND / WARP;

// The pointers are to this thread's slot of the first round.
__device__ inline void add_products(u32 rounds, const u32* all_columns, const u16* all_sum_numbers,
                                    const double* all_values, const double* x, double* sums) {
  constexpr u32 NO_SUM = ~0u;
  const auto column = [&](u32 round) { return round < rounds ? __ldcs(all_columns + round * ROUND) : NO_COLUMN; };
  u32 columns[ROUNDS_IN_FLIGHT], sum_numbers[ROUNDS_IN_FLIGHT];
  double values[ROUNDS_IN_FLIGHT], factors[ROUNDS_IN_FLIGHT];
#pragma unroll
  for (int step = 0; step < ROUNDS_IN_FLIGHT; step++) columns[step] = column(step);
  for (u32 first = 0; first < rounds; first += ROUNDS_IN_FLIGHT) {
#pragma unroll
    for (int step = 0; step < ROUNDS_IN_FLIGHT; step++) {
      const bool is_entry = columns[step] != NO_COLUMN;
      factors[step] = is_entry ? __ldg(x + columns[step]) : 0.0;
      values[step] = is_entry ? __ldcs(all_values + (first + step) * ROUND) : 0.0;
      sum_numbers[step] = is_entry ? __ldcs(all_sum_numbers + (first + step) * ROUND) : NO_SUM;
    }
#pragma unroll
    for (int step = 0; step < ROUNDS_IN_FLIGHT; step++) columns[step] = column(first + ROUNDS_IN_FLIGHT + step);
#pragma unroll
    for (int step = 0; step < ROUNDS_IN_FLIGHT; step++) {
      __syncthreads();
      if (sum_numbers[step] != NO_SUM) sums[sum_numbers[step]] += values[step] * factors[step];
    }
  }
  __syncthreads();
}

// Writes y for the short rows, 0 for the long ones, and the sum of each chunk.
extern "C" __global__ void __launch_bounds__(ROUND, 1)
    multiply_strips(const Strip* strips, const u32* chunk_numbers, const u32* columns, const u16* sum_numbers,
                    const double* values, const double* x, double* y, double* chunk_sums) {
  extern __shared__ double sums[];
  let_next_kernel_start();
  const Strip strip = strips[blockIdx.x];
  // A strip has at most ROUND chunks, so each has a thread of its own to store it.
  const u32 own_chunk = lane() * WARPS + warp_in_block();
  const u32 chunk_number = own_chunk < strip.chunks ? chunk_numbers[strip.first_chunk + own_chunk] : 0;
  for (u32 sum = threadIdx.x; sum < strip.rows + strip.chunks * WARP; sum += ROUND) sums[sum] = 0;

  const u64 slot = u64(strip.first_round) * ROUND + threadIdx.x;
  add_products(strip.rounds, columns + slot, sum_numbers + slot, values + slot, x, sums);

  for (u32 row = threadIdx.x; row < strip.rows; row += ROUND) __stcs(y + strip.first_row + row, sums[row]);
  for (u32 chunk = warp_in_block(); chunk < strip.chunks; chunk += WARPS) {
    const double sum = warp_sum(sums[strip.rows + chunk * WARP + lane()]);
    if (chunk == own_chunk) chunk_sums[chunk_number] = sum;
  }
}

// A warp owns a long row.
extern "C" __global__ void add_chunks(u64 count, const LongRow* long_rows, const double* chunk_sums, double* y) {
  if (thread_in_grid() / WARP >= count) return;
  const LongRow row = long_rows[thread_in_grid() / WARP];
  wait_for_kernel_before();
  const double sum = strided_sum(row.chunks, [&](u32 chunk) { return __ldcg(chunk_sums + row.first_chunk + chunk); });
  if (lane() == 0) y[row.row] = sum;
}
