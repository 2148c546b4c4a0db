// y = A·x for matrices stored slot by slot: ell, dia, and the diagonal slices of auto.
// A thread owns a row and adds its products in order, so neighbouring threads read neighbouring values.
#include "padding.cuh"
#include "warp.cuh"

constexpr int THREADS = 256;
// The loads of this many slots are issued before the first is used.
#ifndef SLOTS_IN_FLIGHT
#define SLOTS_IN_FLIGHT 8
#endif
// Left to itself, the compiler saves registers by issuing the loads late.
constexpr int RESIDENT_BLOCKS = SLOTS_IN_FLIGHT > 8 ? 1 : 4;

struct Entry {
  double value;
  u32 column;
};

// `entry(slot)` loads a slot; padding has NO_COLUMN.
template <class Load> __device__ inline double row_sum(u32 width, const double* __restrict__ x, Load entry) {
  double sum = 0;
  for (u32 first = 0; first < width; first += SLOTS_IN_FLIGHT) {
    Entry entries[SLOTS_IN_FLIGHT];
    double factors[SLOTS_IN_FLIGHT];
#pragma unroll
    for (int step = 0; step < SLOTS_IN_FLIGHT; step++)
      entries[step] = first + step < width ? entry(first + step) : Entry{0.0, NO_COLUMN};
#pragma unroll
    for (int step = 0; step < SLOTS_IN_FLIGHT; step++)
      factors[step] = entries[step].column != NO_COLUMN ? __ldg(x + entries[step].column) : 0.0;
#pragma unroll
    for (int step = 0; step < SLOTS_IN_FLIGHT; step++)
      if (entries[step].column != NO_COLUMN) sum += entries[step].value * factors[step];
  }
  return sum;
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    ell(u64 rows, u32 width, const u32* columns, const double* values, const double* x, double* y) {
  const u64 row = thread_in_grid();
  if (row >= rows) return;
  y[row] = row_sum(width, x, [&](u32 slot) {
    return Entry{__ldcs(values + slot * rows + row), __ldcs(columns + slot * rows + row)};
  });
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    dia(u64 rows, u32 width, const int* offsets, const double* values, const double* x, double* y) {
  const u64 row = thread_in_grid();
  if (row >= rows) return;
  y[row] = row_sum(width, x, [&](u32 slot) {
    const double value = __ldcs(values + slot * rows + row);
    const u32 column = u32(row) + __ldg(offsets + slot);
    return Entry{value, is_padding(value) ? NO_COLUMN : column};
  });
}

// The structs of `slices.rs`. A warp owns a slice.
struct alignas(16) Slice {
  u32 first_row, first_slot, first_diagonal, width;
};
struct alignas(8) Diagonal {
  int offset;
  u32 occupied_rows;
};

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    sliced(u64 rows, u64 slice_count, const Slice* __restrict__ slices, const Diagonal* __restrict__ diagonals,
           const double* values, const double* x, double* y) {
  if (thread_in_grid() / WARP >= slice_count) return;
  const Slice slice = slices[thread_in_grid() / WARP];
  const u32 row = slice.first_row + lane();
  values += u64(slice.first_slot) * WARP + lane();
  diagonals += slice.first_diagonal;
  const double sum = row_sum(slice.width, x, [&](u32 slot) {
    const Diagonal diagonal = diagonals[slot];
    return Entry{__ldcs(values + slot * WARP), diagonal.occupied_rows >> lane() & 1 ? row + diagonal.offset : NO_COLUMN};
  });
  if (row < rows) y[row] = sum;
}
