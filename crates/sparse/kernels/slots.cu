// y = A·x for matrices stored slot by slot: ell, dia, a small hyb, and the diagonal slices of auto.
// A lane owns a row and adds its products in order, so neighbouring lanes read neighbouring values.
//
// With FEW_ROWS, that would leave the GPU waiting for one load after another. Then all warps of a block
// have the same rows: each multiplies some of the slots, and the first adds the products.
#include "common.cuh"
#include "warp.cuh"

// The loads of this many slots are issued before the first is used. `products.rs` has the same constants.
constexpr int SLOTS_IN_FLIGHT = 4;
constexpr int THREADS = FEW_ROWS ? 1024 : 256;
// The GPUs that hold 2048 threads on a multiprocessor gain more from those than from more registers.
constexpr bool HOLDS_2048 = __CUDA_ARCH__ == 800 || __CUDA_ARCH__ / 100 == 9 || __CUDA_ARCH__ / 100 == 10;
constexpr int RESIDENT_BLOCKS = FEW_ROWS ? 1 : HOLDS_2048 ? 8 : 4;

// Where a slot's column comes from. Where bytes count for more than latency, it is loaded first, and
// tells whether to load the value at all.
enum Columns { DIAGONAL, STORED, STORED_FIRST };

__device__ inline u32 own_place(u32 backwards) {
  return FEW_ROWS ? block_number(backwards) * WARP + lane() : block_number(backwards) * blockDim.x + threadIdx.x;
}

// Calls `use(step, product)` for the slots from `first` on. They have `value(slot)` and `column(slot, value)`,
// which is NO_COLUMN for padding. That is left out, or gives +0.
template <Columns COLUMNS, class Value, class Column, class Use>
__device__ inline void multiply(u32 first, u32 width, const double* __restrict__ x, Value value, Column column,
                                Use use) {
  double values[SLOTS_IN_FLIGHT], factors[SLOTS_IN_FLIGHT];
  u32 columns[SLOTS_IN_FLIGHT], common_bits = NO_COLUMN;
#pragma unroll
  for (int step = 0; step < SLOTS_IN_FLIGHT; step++) {
    values[step] = COLUMNS != STORED_FIRST && first + step < width ? value(first + step) : 0.0;
    columns[step] = first + step < width ? column(first + step, values[step]) : NO_COLUMN;
    common_bits &= columns[step];
  }
  // The branch also keeps the compiler from mixing the two rounds of loads.
  if (COLUMNS != DIAGONAL && common_bits == NO_COLUMN) return;
#pragma unroll
  for (int step = 0; step < SLOTS_IN_FLIGHT; step++) {
    if (COLUMNS == STORED_FIRST) values[step] = columns[step] != NO_COLUMN ? value(first + step) : 0.0;
    factors[step] = columns[step] != NO_COLUMN ? __ldg(x + columns[step]) : 0.0;
  }
#pragma unroll
  for (int step = 0; step < SLOTS_IN_FLIGHT; step++)
    if (COLUMNS != DIAGONAL || columns[step] != NO_COLUMN) use(step, values[step] * factors[step]);
}

// A lane that has no row comes too, for the barriers.
template <Columns COLUMNS, class Value, class Column>
__device__ inline void sum_row(u32 row, u32 rows, u32 width, const double* __restrict__ x, double* y, Value value,
                               Column column) {
  let_next_kernel_start();
  double sum = 0;
#if FEW_ROWS
  extern __shared__ double of_round[][WARP];
  const u32 own_first = warp_in_block() * SLOTS_IN_FLIGHT, round = blockDim.x / WARP * SLOTS_IN_FLIGHT;
  for (u32 first = 0; first < width; first += round) {
    // The +0 of padding changes no sum.
    double products[SLOTS_IN_FLIGHT] = {};
    const auto keep = [&](int step, double product) { products[step] = product; };
    multiply<COLUMNS>(first + own_first, row < rows ? width : 0, x, value, column, keep);
    if (first > 0) __syncthreads();
#pragma unroll
    for (int step = 0; step < SLOTS_IN_FLIGHT; step++) of_round[own_first + step][lane()] = products[step];
    __syncthreads();
    if (warp_in_block() > 0) continue;
#pragma unroll 8
    for (u32 slot = 0; slot < min(round, width - first); slot++) sum += of_round[slot][lane()];
  }
  if (row < rows && warp_in_block() == 0) y[row] = sum;
#else
  if (row >= rows) return;
  for (u32 first = 0; first < width; first += SLOTS_IN_FLIGHT)
    multiply<COLUMNS>(first, width, x, value, column, [&](int, double product) { sum += product; });
  y[row] = sum;
#endif
}

#define SLOT_KERNEL(name) extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS) name

#define ELL_KERNEL(name, COLUMNS)                                                                                    \
  SLOT_KERNEL(name)(u32 backwards, u32 rows, u64 pitch, u32 width, const u32* columns, const double* values,         \
                    const double* x, double* y) {                                                                    \
    const u32 row = own_place(backwards);                                                                            \
    const auto value = [&](u32 slot) { return __ldcs(values + slot * pitch + row); };                                \
    const auto column = [&](u32 slot, double) { return __ldcs(columns + slot * pitch + row); };                      \
    sum_row<COLUMNS>(row, rows, width, x, y, value, column);                                                         \
  }
ELL_KERNEL(ell, STORED)
ELL_KERNEL(large_ell, STORED_FIRST)

// The COO part of a small hyb, and where each row's entries would start in it.
struct Rest {
  const u32 *starts, *rows, *columns;
  const double* values;
  u64 count, longest_row;
};

// A row's COO entries count as further slots. Past them lie other rows' values, so the column comes first.
SLOT_KERNEL(hyb)(u32 backwards, u32 rows, u64 pitch, u32 width, const u32* columns, const double* values, Rest rest,
                 const double* x, double* y) {
  const u32 row = own_place(backwards), start = row < rows ? rest.starts[row] : 0;
  const auto entry = [&](u32 slot) { return min(start + slot - width, u32(rest.count) - 1); };
  const auto value = [&](u32 slot) {
    return slot < width ? __ldcs(values + slot * pitch + row) : rest.values[entry(slot)];
  };
  const auto column = [&](u32 slot, double) {
    if (slot < width) return __ldcs(columns + slot * pitch + row);
    const u32 owner = rest.rows[entry(slot)], column = rest.columns[entry(slot)];
    return owner == row && start + slot - width < rest.count ? column : NO_COLUMN;
  };
  sum_row<STORED_FIRST>(row, rows, width + rest.longest_row, x, y, value, column);
}

SLOT_KERNEL(dia)(u32 backwards, u32 rows, u64 pitch, u32 width, const int* offsets, const double* values,
                 const double* x, double* y) {
  const u32 row = own_place(backwards);
  const auto value = [&](u32 slot) { return __ldcs(values + slot * pitch + row); };
  const auto column = [&](u32 slot, double value) {
    const u32 on_diagonal = row + __ldg(offsets + slot);
    return is_padding(value) ? NO_COLUMN : on_diagonal;
  };
  sum_row<DIAGONAL>(row, rows, width, x, y, value, column);
}

// The structs of `slices.rs`. A warp owns a slice.
struct alignas(16) Slice {
  u32 first_row, first_slot, first_diagonal, width;
};
struct alignas(8) Diagonal {
  int offset;
  u32 occupied_rows;
};

SLOT_KERNEL(sliced)(u32 backwards, u32 rows, u32 slice_count, const Slice* __restrict__ slices,
                    const Diagonal* __restrict__ diagonals, const double* values, const double* x, double* y) {
  if (own_place(backwards) / WARP >= slice_count) return;
  const Slice slice = slices[own_place(backwards) / WARP];
  const u32 row = slice.first_row + lane();
  values += u64(slice.first_slot) * WARP + lane();
  diagonals += slice.first_diagonal;
  const auto value = [&](u32 slot) { return __ldcs(values + slot * WARP); };
  const auto column = [&](u32 slot, double) {
    const Diagonal diagonal = diagonals[slot];
    return diagonal.occupied_rows >> lane() & 1 ? row + diagonal.offset : NO_COLUMN;
  };
  sum_row<DIAGONAL>(row, rows, slice.width, x, y, value, column);
}
