// Makes the integer operands of C = AᵀB and projects all three matrices, for the check w·C = (A·w)·B.
// A and B have `order` columns of `depth` elements. The sums are modulo 2⁶⁴, and use no tensor core.
#include "seeded.cuh"

// In the order of `Precision`.
enum Precision : u32 { F64, TF32, BF16, F16, FP8, INT8 };

// As `Shape` in products/cuda.rs.
struct Shape {
  Precision precision;
  u32 order, depth, largest;
};

constexpr u32 COLUMNS_PER_THREAD = 32;

// As `Product::element`.
__device__ inline int element(u64 key, u64 index, u32 largest) {
  return int(__umulhi(scramble(key, index) >> 32, 2 * largest + 1)) - int(largest);
}

__device__ inline u64 weight(u64 key, u32 row) { return scramble(key, row) | 1; }

// Every value is exact in its type, so dropping the low bits of its f32 rounds nothing.
__device__ inline void store(void* matrix, u64 index, Precision precision, int value) {
  const u32 bits = __float_as_uint(float(value));
  const auto narrow = [&](int exponent_bits, int mantissa_bits) {
    const u32 rebias = 127 - ((1 << exponent_bits - 1) - 1);
    const u32 magnitude = ((bits << 1 >> 1) - (rebias << 23)) >> 23 - mantissa_bits;
    return value == 0 ? 0 : bits >> 31 << exponent_bits + mantissa_bits | magnitude;
  };
  if (precision == F64) static_cast<double*>(matrix)[index] = value;
  else if (precision == TF32) static_cast<u32*>(matrix)[index] = bits;
  else if (precision == BF16 || precision == F16) static_cast<u16*>(matrix)[index] = precision == BF16 ? bits >> 16 : narrow(5, 10);
  else static_cast<unsigned char*>(matrix)[index] = precision == FP8 ? narrow(4, 3) : value;
}

// A value that is no integer counts as a hash of its bits.
template <class Real> __device__ inline u64 residue(Real value, u64 bits) {
  const i64 integer = value;
  return Real(integer) == value ? integer : scramble(bits, 0);
}

__device__ inline u64 load_residue(const void* c, u64 index, Precision precision) {
  if (precision == INT8) return i64(static_cast<const int*>(c)[index]);
  if (precision == F64) {
    const u64 bits = static_cast<const u64*>(c)[index];
    return residue(__longlong_as_double(bits), bits);
  }
  const u32 bits = static_cast<const u32*>(c)[index];
  return residue(__uint_as_float(bits), bits);
}

// A thread owns one row of COLUMNS_PER_THREAD columns of A, and adds its part to A·w.
extern "C" __global__ void make_a(void* a, Shape shape, u64 key, u64 weights_key, u64* weighted_a) {
  const u32 row = thread_in_grid();
  if (row >= shape.depth) return;
  u64 sum = 0;
#pragma unroll 4
  for (u32 turn = 0; turn < COLUMNS_PER_THREAD; turn++) {
    const u32 column = blockIdx.y * COLUMNS_PER_THREAD + turn;
    const u64 index = u64(column) * shape.depth + row;
    const int value = element(key, index, shape.largest);
    store(a, index, shape.precision, value);
    sum += weight(weights_key, column) * i64(value);
  }
  atomicAdd(weighted_a + row, sum);
}

// A warp owns one column of B, and its element of (A·w)·B.
extern "C" __global__ void make_b(void* b, Shape shape, u64 key, const u64* __restrict__ weighted_a, u64* expected) {
  const u32 column = thread_in_grid() / WARP;
  if (column >= shape.order) return;
  u64 sum = 0;
#pragma unroll 4
  for (u32 row = lane(); row < shape.depth; row += WARP) {
    const u64 index = u64(column) * shape.depth + row;
    const int value = element(key, index, shape.largest);
    store(b, index, shape.precision, value);
    sum += weighted_a[row] * i64(value);
  }
  atomicAdd(expected + column, sum);
}

// A warp owns one column of C, and its element of w·C.
extern "C" __global__ void project_c(const void* __restrict__ c, Shape shape, u64 weights_key, u64* actual) {
  const u32 column = thread_in_grid() / WARP;
  if (column >= shape.order) return;
  u64 sum = 0;
#pragma unroll 8
  for (u32 row = lane(); row < shape.order; row += WARP)
    sum += weight(weights_key, row) * load_residue(c, u64(column) * shape.order + row, shape.precision);
  atomicAdd(actual + column, sum);
}
