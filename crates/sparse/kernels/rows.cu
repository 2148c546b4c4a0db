// y = A·x for matrices stored row by row: csr, mcsr and coo.
//
// A warp owns a tile: whole rows with at most TILE_ENTRIES entries between them, or one chunk of a
// longer row. It reads the entries side by side whatever the row lengths, leaves the products in
// shared memory, and sums each row in the tree that `tree.rs` defines. No two warps add to one float.
#include "common.cuh"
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

// COO_ADDED comes after a kernel that has written y. It adds a row's sum once, and so need not wait for y to be read.
enum Storage { CSR, MCSR, COO, COO_ADDED };

template <Storage STORAGE>
__device__ inline void store(const Rows& a, const double* x, double* y, u32 row, double sum) {
  if constexpr (STORAGE == MCSR) {
    const double diagonal = __ldcs(a.diagonal + row);
    if (!is_padding(diagonal)) sum += diagonal * __ldg(x + row);
  }
  if constexpr (STORAGE != COO_ADDED) __stcs(y + row, sum);
  else if (sum != 0) atomicAdd(y + row, sum);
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
    // Unlike a fence, a release leaves the L1 cache its part of x.
    u32 before;
    asm volatile("atom.release.gpu.inc.u32 %0, [%1], %2;"
                 : "=r"(before) : "l"(&row.finished_chunks), "r"(chunks - 1) : "memory");
    last = before == chunks - 1;
  }
  if (!__any_sync(ALL_LANES, last)) return;
  __threadfence();
  sum = strided_sum(chunks, [&](u32 chunk) { return __ldcg(chunk_sums + chunk); });
  if (lane() == 0) store<STORAGE>(a, x, y, row.row, sum);
}

// Which of a tile's entries a lane takes in a step. Loads start on cache lines, so in the first step the
// lanes before the tile's first entry take its last ones.
__device__ inline int entry_at(const Tile& tile, int step) {
  return (step * WARP + lane() - int(tile.first_entry % WARP)) & (TILE_ENTRIES - 1);
}

// Where each row starts and ends in the tile. It loads when it is made, and uses that only in `find`, so
// that the gathers are under way by then.
struct RowsFromOffsets {
  static constexpr int ENDS = 1, WORDS = TILE_ROWS + 1, BLOCKS = 8;
  u32 offsets[TILE_ROWS / WARP];

  __device__ RowsFromOffsets(const u32* row_data, const Tile& tile) {
#pragma unroll
    for (int step = 0; step < TILE_ROWS / WARP; step++)
      offsets[step] = step * WARP + lane() < tile.rows ? __ldcs(row_data + tile.first_row + step * WARP + lane()) : 0;
  }

  __device__ void find(const Tile& tile, u16* starts) const {
#pragma unroll
    for (int step = 0; step < TILE_ROWS / WARP; step++)
      if (step * WARP + lane() < tile.rows) starts[step * WARP + lane()] = offsets[step] - u32(tile.first_entry);
    if (lane() == 0) starts[tile.rows] = tile.entries;
  }
};

// The places past the tile's last entry count as one more row.
struct RowsFromEntries {
  static constexpr int ENDS = TILE_ROWS + 1, WORDS = 2 * ENDS, BLOCKS = 7;
  u32 rows[ENTRIES_PER_LANE];

  __device__ RowsFromEntries(const u32* row_data, const Tile& tile) {
#pragma unroll
    for (int step = 0; step < ENTRIES_PER_LANE; step++) {
      const int entry = entry_at(tile, step);
      const bool is_in_a_row = tile.rows > 0 && entry < tile.entries;
      rows[step] = is_in_a_row ? __ldcs(row_data + tile.first_entry + entry) : tile.first_row + tile.rows;
    }
  }

  __device__ void find(const Tile& tile, u16* starts) const {
    for (int row = lane(); row < tile.rows; row += WARP) starts[row] = starts[ENDS + row] = 0;
    __syncwarp();
#pragma unroll
    for (int step = 0; step < ENTRIES_PER_LANE; step++) {
      const u32 offered = lane() == WARP - 1 ? rows[(step + ENTRIES_PER_LANE - 1) % ENTRIES_PER_LANE] : rows[step];
      const u32 before = __shfl_sync(ALL_LANES, offered, (lane() + WARP - 1) % WARP);
      const int entry = entry_at(tile, step);
      const bool wraps = step == 0 && entry == 0;
      if (wraps || before != rows[step]) {
        starts[rows[step] - tile.first_row] = entry;
        starts[ENDS + before - tile.first_row] = wraps ? TILE_ENTRIES : entry;
      }
    }
  }
};

template <Storage STORAGE>
__device__ inline void sum_rows(const Rows& a, const double* x, double* y, const Tile& tile, const u16* starts,
                                const u16* ends, const double* products) {
  for (int first = 0; first < tile.rows; first += WARP) {
    const int row = first + lane();
    const int start = row < tile.rows ? starts[row] : 0;
    const int length = row < tile.rows ? ends[row] - start : 0;
    double sum = 0;
    if (length <= SHORT_ROW) {
#pragma unroll 4
      for (int entry = 0; entry < length; entry++) sum += products[start + entry];
    }
    for (u32 waiting = __ballot_sync(ALL_LANES, length > SHORT_ROW); waiting != 0; waiting &= waiting - 1) {
      const int owner = __ffs(waiting) - 1;
      const double* terms = products + __shfl_sync(ALL_LANES, start, owner);
      const double total = strided_sum(__shfl_sync(ALL_LANES, length, owner), [&](u32 entry) { return terms[entry]; });
      if (lane() == owner) sum = total;
    }
    if (row < tile.rows) store<STORAGE>(a, x, y, tile.first_row + row, sum);
  }
}

template <Storage STORAGE, class Bounds>
__device__ inline void multiply(u32 backwards, const Rows& a, const double* x, double* y) {
  __shared__ double all_products[WARPS][TILE_ENTRIES];
  __shared__ u16 all_starts[WARPS][Bounds::WORDS];
  let_next_kernel_start();
  const u64 tile_number = block_number(backwards) * WARPS + warp_in_block();
  if (tile_number >= a.tile_count) return;
  const Tile tile = a.tiles[tile_number];
  double* products = all_products[warp_in_block()];
  u16* starts = all_starts[warp_in_block()];

  // The matrix is read once, so it is marked to leave the caches before x does.
  u32 columns[ENTRIES_PER_LANE], common_bits = NO_COLUMN;
  double terms[ENTRIES_PER_LANE];
#pragma unroll
  for (int step = 0; step < ENTRIES_PER_LANE; step++) {
    const int entry = entry_at(tile, step);
    columns[step] = entry < tile.entries ? __ldcs(a.columns + tile.first_entry + entry) : NO_COLUMN;
    terms[step] = entry < tile.entries ? __ldcs(a.values + tile.first_entry + entry) : 0.0;
    common_bits &= columns[step];
  }
  const Bounds bounds(a.row_data, tile);
  double factors[ENTRIES_PER_LANE] = {};
  // The branch keeps the compiler from putting a gather, and so a wait, among the loads above.
  if (common_bits != NO_COLUMN) {
#pragma unroll
    for (int step = 0; step < ENTRIES_PER_LANE; step++)
      if (columns[step] != NO_COLUMN) factors[step] = __ldg(x + columns[step]);
  }
  if (tile.rows > 0) bounds.find(tile, starts);
#pragma unroll
  for (int step = 0; step < ENTRIES_PER_LANE; step++) products[entry_at(tile, step)] = terms[step] * factors[step];
  __syncwarp();

  wait_for_kernel_before();
  if (tile.rows > 0) return sum_rows<STORAGE>(a, x, y, tile, starts, starts + Bounds::ENDS, products);
  finish_chunk<STORAGE>(a, x, y, tile, strided_sum(TILE_ENTRIES, [&](u32 entry) { return products[entry]; }));
}

// BLOCKS is the most that a multiprocessor can hold without spilling registers.
#define ROW_KERNEL(name, STORAGE, Bounds)                                    \
  extern "C" __global__ void __launch_bounds__(WARPS * WARP, Bounds::BLOCKS) \
      name(u32 backwards, Rows a, const double* x, double* y) {              \
    multiply<STORAGE, Bounds>(backwards, a, x, y);                           \
  }
ROW_KERNEL(csr, CSR, RowsFromOffsets)
ROW_KERNEL(mcsr, MCSR, RowsFromOffsets)
ROW_KERNEL(coo, COO, RowsFromEntries)
ROW_KERNEL(coo_added, COO_ADDED, RowsFromEntries)
