// All products of a tile in one launch, on the f64 tensor cores of sm_90.
//
// The sums are short, so nothing may wait at the start of one. One block stays on each multiprocessor
// and takes every gridDim.x-th patch of 128 × 128 results; a warp has 64 rows × 32 columns of it. The
// operands pass through a ring of stages, 16 terms at a time, which runs on from patch to patch: the
// last warp to leave a stage has it refilled. A warp loads half a stage into registers while it
// multiplies the half before. Each result adds its terms in one fixed order.
#include "warp.cuh"

#if __CUDA_ARCH__ == 900

// The constants of patches.rs.
constexpr int PATCH = 128, STEP = 16, STAGES = 6, WARPS = 8;
constexpr int LINE_BYTES = STEP * sizeof(double), OPERAND_BYTES = PATCH * LINE_BYTES, STAGE_BYTES = 2 * OPERAND_BYTES;
// The copy engine's swizzle repeats after eight lines, and starts at a multiple of their size.
constexpr int SWIZZLE_BYTES = 8 * LINE_BYTES;
// One instruction makes 16 columns × 8 rows.
constexpr int COLUMN_FRAGMENTS = 2, ROW_FRAGMENTS = 8;
constexpr int WARP_COLUMNS = 16 * COLUMN_FRAGMENTS, WARP_ROWS = 8 * ROW_FRAGMENTS;

struct alignas(64) TensorMap {
  u64 opaque[16];
};

// The twins of the structs in patches.rs.
struct Operands {
  TensorMap singles[3], pairs[3];
};

struct Matrix {
  u32 start, rows, columns, leading, end_patch;
};

struct Matrices {
  Matrix at[3];
  u32 steps;
};

constexpr int NO_MATRIX = 3;

struct Patch {
  int matrix;
  u32 row, column;
};

// Neighbouring patches share their singles, the larger operand.
__device__ inline Patch find_patch(const Matrices& matrices, u32 number) {
  if (number >= matrices.at[2].end_patch) return {NO_MATRIX, 0, 0};
  const int matrix = (number >= matrices.at[0].end_patch) + (number >= matrices.at[1].end_patch);
  if (matrix > 0) number -= matrices.at[matrix - 1].end_patch;
  const u32 across = (matrices.at[matrix].columns + PATCH - 1) / PATCH;
  return {matrix, number / across * PATCH, number % across * PATCH};
}

__device__ inline u32 shared_address(const void* pointer) { return u32(__cvta_generic_to_shared(pointer)); }

// Copies 128 lines of 16 terms. What lies outside the operand arrives as zeros.
__device__ inline void copy_lines(const TensorMap& map, u32 term, u32 line, u32 to, u32 barrier) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
               :: "r"(to), "l"(&map), "r"(term), "r"(line), "r"(barrier) : "memory");
}

// The barriers of one stage. Each turn of the ring is one phase of both.
struct Gate {
  u64 is_full, is_empty;
  u32 departures;
};

__device__ inline void open(Gate& gate) {
  gate.departures = 0;
  asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" :: "r"(shared_address(&gate.is_full)) : "memory");
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" :: "r"(shared_address(&gate.is_empty)), "n"(WARPS) : "memory");
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

__device__ inline void wait(const u64& barrier, u32 parity) {
  u32 has_passed;
  do {
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                 : "=r"(has_passed) : "r"(shared_address(&barrier)), "r"(parity) : "memory");
  } while (!has_passed);
}

// Starts to fill a stage with one step of a patch.
__device__ inline void fill(const Operands& operands, Patch patch, u32 step, const char* stage, Gate& gate) {
  if (patch.matrix == NO_MATRIX) return;
  const u32 to = shared_address(stage), barrier = shared_address(&gate.is_full);
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" :: "r"(barrier), "n"(STAGE_BYTES) : "memory");
  copy_lines(operands.singles[patch.matrix], step * STEP, patch.row, to, barrier);
  copy_lines(operands.pairs[patch.matrix], step * STEP, patch.column, to + OPERAND_BYTES, barrier);
}

// The warp has read a stage. Lane 0 learns how many warps left before; the other lanes get 0. The
// barrier orders the reads before the refill, which spares the count a slow fence.
__device__ inline u32 depart(Gate& gate) {
  __syncwarp();
  u32 before = 0;
  asm volatile("{ .reg .pred p; setp.eq.u32 p, %3, 0;"
               "  @p mbarrier.arrive.shared::cta.b64 _, [%1];"
               "  @p atom.relaxed.cta.shared.inc.u32 %0, [%2], %4; }"
               : "+r"(before)
               : "r"(shared_address(&gate.is_empty)), "r"(shared_address(&gate.departures)), "r"(lane()), "n"(WARPS - 1)
               : "memory");
  return before;
}

// A lane reads line lane/4 of each eight, and four of its terms. Any split of the terms will do if both
// operands use it; this one meets every bank once, after the swizzle.
__device__ inline double lane_term(const char* lines, int eights, int number) {
  const int line = lane() / 4, chunk = (lane() & 2) * 2 + number;
  const char* two_terms = lines + (8 * eights + line) * LINE_BYTES + (chunk ^ line) * 16;
  return reinterpret_cast<const double*>(two_terms)[lane() % 2];
}

using Sums = double[COLUMN_FRAGMENTS][ROW_FRAGMENTS][4];

// A lane's operands for eight terms.
struct Half {
  double pairs[COLUMN_FRAGMENTS][4], singles[ROW_FRAGMENTS][2];
};

__device__ inline void load_half(const char* singles, const char* pairs, int half, Half& to) {
#pragma unroll
  for (int column = 0; column < COLUMN_FRAGMENTS; column++) {
#pragma unroll
    for (int part = 0; part < 4; part++)
      to.pairs[column][part] = lane_term(pairs, 2 * column + part % 2, 2 * half + part / 2);
  }
#pragma unroll
  for (int row = 0; row < ROW_FRAGMENTS; row++) {
#pragma unroll
    for (int part = 0; part < 2; part++) to.singles[row][part] = lane_term(singles, row, 2 * half + part);
  }
}

__device__ inline void multiply_half(const Half& half, Sums& sums) {
#pragma unroll
  for (int row = 0; row < ROW_FRAGMENTS; row++) {
#pragma unroll
    for (int column = 0; column < COLUMN_FRAGMENTS; column++) {
      const double(&a)[4] = half.pairs[column], (&b)[2] = half.singles[row];
      double(&sum)[4] = sums[column][row];
      asm volatile("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 "
                   "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                   : "+d"(sum[0]), "+d"(sum[1]), "+d"(sum[2]), "+d"(sum[3])
                   : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b[0]), "d"(b[1]));
    }
  }
}

// A lane stores two rows at once. After an odd number of rows, the second is padding.
__device__ inline void store(const Sums& sums, const Matrix& matrix, u32 first_row, u32 first_column,
                             double* products) {
#pragma unroll
  for (int eights = 0; eights < 2 * COLUMN_FRAGMENTS; eights++) {
    const u32 column = first_column + 8 * eights + lane() / 4, row = first_row + lane() % 4 * 2;
    double* to = products + matrix.start + u64(column) * matrix.leading + row;
#pragma unroll
    for (int fragment = 0; fragment < ROW_FRAGMENTS; fragment++) {
      const double* two = &sums[eights / 2][fragment][eights % 2 * 2];
      if (column < matrix.columns && row + 8 * fragment < matrix.rows)
        *reinterpret_cast<double2*>(to + 8 * fragment) = make_double2(two[0], two[1]);
    }
  }
}

extern "C" __global__ void __launch_bounds__(WARPS* WARP, 1)
    multiply(const __grid_constant__ Operands operands, const __grid_constant__ Matrices matrices, double* products) {
  extern __shared__ char unaligned[];
  __shared__ Gate gates[STAGES];
  const char* stages = unaligned + (-shared_address(unaligned) % SWIZZLE_BYTES);
  if (threadIdx.x < STAGES) open(gates[threadIdx.x]);
  __syncthreads();

  // The ring reaches no further than into the next patch. With fewer than two stages it would stall.
  const u32 steps = matrices.steps, ring = min(steps, u32(STAGES));
  Patch patch = find_patch(matrices, blockIdx.x);
  if (threadIdx.x == 0)
    for (u32 step = 0; step < ring; step++) fill(operands, patch, step, stages + step * STAGE_BYTES, gates[step]);

  constexpr int ACROSS = PATCH / WARP_COLUMNS;
  const int own_row = warp_in_block() / ACROSS * WARP_ROWS, own_column = warp_in_block() % ACROSS * WARP_COLUMNS;
  const char *singles = stages + own_row * LINE_BYTES, *pairs = stages + OPERAND_BYTES + own_column * LINE_BYTES;
  u32 stage = 0, parity = 0;
  Half first, second;
  wait(gates[0].is_full, 0);
  load_half(singles, pairs, 0, first);

  for (u32 next_number = blockIdx.x + gridDim.x; patch.matrix != NO_MATRIX; next_number += gridDim.x) {
    const Patch next = find_patch(matrices, next_number);
    Sums sums = {};
#pragma unroll 1
    for (u32 ahead = ring; ahead < ring + steps; ahead++) {
      load_half(singles + stage * STAGE_BYTES, pairs + stage * STAGE_BYTES, 1, second);
      multiply_half(first, sums);
      const u32 left = stage, left_parity = parity;
      const bool is_last = depart(gates[left]) == WARPS - 1;
      if (++stage == ring) stage = 0, parity ^= 1;
      // After the block's last step, this loads what nobody uses.
      if (ahead + 1 < ring + steps || next.matrix != NO_MATRIX) wait(gates[stage].is_full, parity);
      load_half(singles + stage * STAGE_BYTES, pairs + stage * STAGE_BYTES, 0, first);
      multiply_half(second, sums);
      if (is_last) {
        wait(gates[left].is_empty, left_parity);
        const bool is_own = ahead < steps;
        fill(operands, is_own ? patch : next, is_own ? ahead : ahead - steps, stages + left * STAGE_BYTES, gates[left]);
      }
      __syncwarp();
    }
    store(sums, matrices.at[patch.matrix], patch.row + own_row, patch.column + own_column, products);
    patch = next;
  }
}

#endif
