// y = A·x for matrices stored row by row: csr, mcsr and coo.
//
// A warp owns a tile: whole rows with at most TILE_ENTRIES entries between them, or one chunk of a
// longer row. It reads the entries side by side whatever the row lengths, leaves the products in
// shared memory, and sums each row in the tree that `tree.rs` defines. No float is added atomically.
#include "padding.cuh"
#include "warp.cuh"

constexpr int WARPS = 4;
constexpr int TILE_ENTRIES = 256;
constexpr int TILE_ROWS = 128;
constexpr int SHORT_ROW = 64;
constexpr int ENTRIES_PER_LANE = TILE_ENTRIES / WARP;

// The structs of `tiles.rs`. A chunk has no `rows`, and its `first_row` counts long rows.
struct alignas(16) Tile {
  u64 first_entry;
  u32 first_row;
  u16 rows, entries;
};
struct LongRow {
  u32 row, first_entry, first_sum, chunks, finished_chunks;
};

struct Rows {
  const Tile* tiles;
  u64 tile_count;
  LongRow* long_rows;
  double* chunk_sums;
  // The low 32 bits of each row's offset, or for coo the row of each entry.
  const u32* row_data;
  const u32* columns;
  const double* values;
  const double* diagonal;
};

// The last two go on from the y that an earlier kernel has left.
enum Storage { CSR, MCSR, COO, CSR_CONTINUED, COO_CONTINUED };

template <Storage STORAGE> __device__ inline double sum_so_far(const double* y, u32 row) {
  return STORAGE >= CSR_CONTINUED ? __ldcs(y + row) : 0.0;
}

template <Storage STORAGE>
__device__ inline void store(const Rows& a, const double* x, double* y, u32 row, double sum) {
  if constexpr (STORAGE == MCSR) {
    const double diagonal = __ldcs(a.diagonal + row);
    if (!is_padding(diagonal)) sum += diagonal * __ldg(x + row);
  }
  __stcs(y + row, sum);
}

template <class Term> __device__ inline double strided_sum(u32 count, Term term) {
  double sum = 0;
#pragma unroll 8
  for (u32 index = lane(); index < count; index += WARP) sum += term(index);
  return warp_sum(sum);
}

// The warp that finishes a row's last chunk adds up all of them.
template <Storage STORAGE>
__device__ inline void finish_chunk(const Rows& a, const double* x, double* y, const Tile& tile, double sum) {
  LongRow& row = a.long_rows[tile.first_row];
  const u32 chunks = row.chunks;
  double* chunk_sums = a.chunk_sums + row.first_sum;
  bool last = false;
  if (lane() == 0) {
    __stcg(chunk_sums + (u32(tile.first_entry) - row.first_entry) / TILE_ENTRIES, sum);
    __threadfence();
    last = atomicInc(&row.finished_chunks, chunks - 1) == chunks - 1;
  }
  if (!__any_sync(ALL_LANES, last)) return;
  __threadfence();
  sum = strided_sum(chunks, [&](u32 chunk) { return __ldcg(chunk_sums + chunk); });
  if (lane() == 0) store<STORAGE>(a, x, y, row.row, sum_so_far<STORAGE>(y, row.row) + sum);
}

// Where each row starts in the tile, and where the last one ends.
__device__ inline void starts_from_offsets(const u32* offsets, const Tile& tile, u16* starts) {
#pragma unroll
  for (int first = 0; first < TILE_ROWS; first += WARP) {
    const int row = first + lane();
    if (row < tile.rows) starts[row] = __ldcs(offsets + tile.first_row + row) - u32(tile.first_entry);
  }
  if (lane() == 0) starts[tile.rows] = tile.entries;
}

__device__ inline void starts_from_rows(const u32* entry_rows, const Tile& tile, u16* starts) {
  int rows[ENTRIES_PER_LANE];
#pragma unroll
  for (int step = 0; step < ENTRIES_PER_LANE; step++) {
    const int entry = step * WARP + lane();
    rows[step] = entry < tile.entries ? __ldcs(entry_rows + tile.first_entry + entry) - tile.first_row : tile.rows;
  }
  int before_step = -1;
#pragma unroll
  for (int step = 0; step < ENTRIES_PER_LANE; step++) {
    const int neighbour = __shfl_up_sync(ALL_LANES, rows[step], 1);
#pragma unroll 1
    for (int row = rows[step]; row > (lane() == 0 ? before_step : neighbour); row--) starts[row] = step * WARP + lane();
    before_step = __shfl_sync(ALL_LANES, rows[step], WARP - 1);
  }
  for (int row = before_step + 1 + lane(); row <= tile.rows; row += WARP) starts[row] = TILE_ENTRIES;
}

template <Storage STORAGE>
__device__ inline void sum_rows(const Rows& a, const double* x, double* y, const Tile& tile, const u16* starts,
                                const double* products) {
  for (int first = 0; first < tile.rows; first += WARP) {
    const int row = first + lane();
    const int start = row < tile.rows ? starts[row] : 0;
    const int length = row < tile.rows ? starts[row + 1] - start : 0;
    double sum = row < tile.rows ? sum_so_far<STORAGE>(y, tile.first_row + row) : 0.0;
    if (length <= SHORT_ROW) {
#pragma unroll 4
      for (int entry = 0; entry < length; entry++) sum += products[start + entry];
    }
    for (u32 waiting = __ballot_sync(ALL_LANES, length > SHORT_ROW); waiting != 0; waiting &= waiting - 1) {
      const int owner = __ffs(waiting) - 1;
      const double* terms = products + __shfl_sync(ALL_LANES, start, owner);
      const double total = strided_sum(__shfl_sync(ALL_LANES, length, owner), [&](u32 entry) { return terms[entry]; });
      if (lane() == owner) sum += total;
    }
    if (row < tile.rows) store<STORAGE>(a, x, y, tile.first_row + row, sum);
  }
}

template <Storage STORAGE> __device__ inline void multiply(const Rows& a, const double* x, double* y) {
  __shared__ double all_products[WARPS][TILE_ENTRIES];
  __shared__ u16 all_starts[WARPS][TILE_ROWS + 1];
  const u64 tile_number = thread_in_grid() / WARP;
  if (tile_number >= a.tile_count) return;
  const Tile tile = a.tiles[tile_number];
  double* products = all_products[warp_in_block()];
  u16* starts = all_starts[warp_in_block()];

  // The matrix is read once, so it is marked to leave the caches before x does.
  u32 columns[ENTRIES_PER_LANE];
  double terms[ENTRIES_PER_LANE];
#pragma unroll
  for (int step = 0; step < ENTRIES_PER_LANE; step++) {
    const int entry = step * WARP + lane();
    columns[step] = entry < tile.entries ? __ldcs(a.columns + tile.first_entry + entry) : NO_COLUMN;
    terms[step] = entry < tile.entries ? __ldcs(a.values + tile.first_entry + entry) : 0.0;
  }
  if (tile.rows > 0) {
    if constexpr (STORAGE == COO || STORAGE == COO_CONTINUED) starts_from_rows(a.row_data, tile, starts);
    else starts_from_offsets(a.row_data, tile, starts);
  }
  double factors[ENTRIES_PER_LANE];
#pragma unroll
  for (int step = 0; step < ENTRIES_PER_LANE; step++)
    factors[step] = columns[step] != NO_COLUMN ? __ldg(x + columns[step]) : 0.0;

  if (tile.rows == 0) {
    double sum = 0;
#pragma unroll
    for (int step = 0; step < ENTRIES_PER_LANE; step++) sum += terms[step] * factors[step];
    return finish_chunk<STORAGE>(a, x, y, tile, warp_sum(sum));
  }
#pragma unroll
  for (int step = 0; step < ENTRIES_PER_LANE; step++) products[step * WARP + lane()] = terms[step] * factors[step];
  __syncwarp();
  sum_rows<STORAGE>(a, x, y, tile, starts, products);
}

#define ROW_KERNEL(name, STORAGE)                                                                        \
  extern "C" __global__ void __launch_bounds__(WARPS* WARP) name(Rows a, const double* x, double* y) { \
    multiply<STORAGE>(a, x, y);                                                                          \
  }
ROW_KERNEL(csr, CSR)
ROW_KERNEL(mcsr, MCSR)
ROW_KERNEL(coo, COO)
ROW_KERNEL(csr_continued, CSR_CONTINUED)
ROW_KERNEL(coo_continued, COO_CONTINUED)
