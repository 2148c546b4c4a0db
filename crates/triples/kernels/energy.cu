// From a tile's products to W and the energy, reading each product once.
//
// W is cut into cubes of EDGE³. The energy couples W(i,j,k) to its five permutations, so a block
// takes one triple (y) and one ascending triple of cubes (x), and assembles that cube's up to six
// permutations in shared memory. A thread has one element of each. Every sum has a fixed order.
#include "warp.cuh"

constexpr int ORDERS = 6;
constexpr int ELEMENTS = EDGE * EDGE * EDGE;
constexpr int WARPS = (ELEMENTS + WARP - 1) / WARP;
constexpr int THREADS = WARPS * WARP;
constexpr int BLOCKS_PER_MULTIPROCESSOR = 1024 / THREADS < 16 ? 1024 / THREADS : 16;
// Odd strides spread a transposed access over the banks.
constexpr int PADDING = EDGE % 4 == 0;
constexpr int LINE = EDGE + PADDING, PLANE = EDGE * LINE + PADDING, CUBE = EDGE * PLANE;

// The twin of `Product` in products.rs.
struct Product {
  u64 start, strides[3], leading;
};

// The twin of `Description` in cuda.rs.
struct Tile {
  Product products[ORDERS];
  u64 first_virtuals[3], block_lengths[3];
  u64 no;
};

struct Three {
  int at[3];
};

// `ORDERS` in products.rs: the permutations of 0, 1, 2 in lexicographic order.
__device__ constexpr Three order(int number) {
  const int first = number / 2, low = first == 0, high = 2 - (first == 2);
  return number % 2 ? Three{{first, high, low}} : Three{{first, low, high}};
}

__device__ constexpr bool is_odd(int number) { return (number / 2 + number) % 2; }

// The number of the first order that turns ascending values into these.
__device__ constexpr int order_number(Three values) {
  return 2 * ((values.at[0] > values.at[1]) + (values.at[0] > values.at[2])) + (values.at[1] > values.at[2]);
}

__device__ inline Three permuted(Three values, int number) {
  const Three from = order(number);
  return {{values.at[from.at[0]], values.at[from.at[1]], values.at[from.at[2]]}};
}

__device__ inline Three unpacked(uchar4 bytes, int scale) { return {{bytes.x * scale, bytes.y * scale, bytes.z * scale}}; }
__device__ inline Three plus(Three a, Three b) { return {{a.at[0] + b.at[0], a.at[1] + b.at[1], a.at[2] + b.at[2]}}; }
__device__ inline int place_in_cube(Three local) { return local.at[0] * PLANE + local.at[1] * LINE + local.at[2]; }

__device__ inline bool exists(Three index, int no) {
  return threadIdx.x < ELEMENTS && index.at[0] < no && index.at[1] < no && index.at[2] < no;
}

// This thread's element of a cube, where neighbouring threads run along `axis`.
__device__ inline Three element_along(int axis) {
  const int slow = threadIdx.x / (EDGE * EDGE), middle = threadIdx.x / EDGE % EDGE, fast = threadIdx.x % EDGE;
  return axis == 0 ? Three{{fast, slow, middle}} : axis == 1 ? Three{{slow, fast, middle}} : Three{{slow, middle, fast}};
}

// The sum of the two products that are contiguous along `axis`, at one element of W.
__device__ inline double two_products(const Tile& tile, const double* const (&starts)[ORDERS], int axis, Three index) {
  double terms[2];
#pragma unroll
  for (int term = 0; term < 2; term++) {
    const int p = (axis + 1 + term) % 3, r = 3 - axis - p, number = order_number({{p, axis, r}});
    const u32 offset = index.at[p] * u32(tile.no) + index.at[axis] + index.at[r] * u32(tile.products[number].leading);
    terms[term] = __ldg(starts[number] + offset);
  }
  return terms[0] + terms[1];
}

// Fills `cubes[n]` with the cube of W at `corner` in order n, unless an earlier order gives the same.
__device__ inline void assemble_cubes(const Tile& tile, const double* products, Three places, Three corner,
                                      double (&cubes)[ORDERS][CUBE]) {
  const double* starts[ORDERS];
#pragma unroll
  for (int number = 0; number < ORDERS; number++) {
    const Product& product = tile.products[number];
    starts[number] = products + product.start + places.at[0] * product.strides[0] + places.at[1] * product.strides[1] +
                     places.at[2] * product.strides[2];
  }
  // All loads are under way before the first barrier.
  double sums[3][ORDERS];
#pragma unroll
  for (int cube = 0; cube < ORDERS; cube++) {
    const Three origin = permuted(corner, cube);
#pragma unroll
    for (int axis = 0; axis < 3; axis++) {
      const Three index = plus(origin, element_along(axis));
      sums[axis][cube] = order_number(origin) == cube && exists(index, tile.no) ? two_products(tile, starts, axis, index) : 0;
    }
  }
#pragma unroll
  for (int axis = 0; axis < 3; axis++) {
    const int place = place_in_cube(element_along(axis));
#pragma unroll
    for (int cube = 0; cube < ORDERS; cube++)
      if (threadIdx.x < ELEMENTS && order_number(permuted(corner, cube)) == cube)
        cubes[cube][place] = axis == 0 ? sums[axis][cube] : cubes[cube][place] + sums[axis][cube];
    __syncthreads();
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_MULTIPROCESSOR)
    assemble(const Tile tile, const uchar4* triples, const uchar4* corners, const double* products, double* w) {
  __shared__ double cubes[ORDERS][CUBE];
  const Three corner = unpacked(corners[blockIdx.x], EDGE), local = element_along(2);
  assemble_cubes(tile, products, unpacked(triples[blockIdx.y], 1), corner, cubes);
#pragma unroll
  for (int cube = 0; cube < ORDERS; cube++) {
    const Three origin = permuted(corner, cube), index = plus(origin, local);
    if (order_number(origin) == cube && exists(index, tile.no))
      w[((blockIdx.y * tile.no + index.at[0]) * tile.no + index.at[1]) * tile.no + index.at[2]] =
          cubes[cube][place_in_cube(local)];
  }
}

__device__ inline double block_sum(double value) {
  __shared__ double of_warps[WARPS];
  value = warp_sum(value);
  if (lane() == 0) of_warps[warp_in_block()] = value;
  __syncthreads();
  return warp_in_block() == 0 ? warp_sum(lane() < WARPS ? of_warps[lane()] : 0.0) : 0.0;
}

// Each block's part of its triple's energy. `triple_energy` in cpu.rs explains the sum.
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_MULTIPROCESSOR)
    energy_parts(const Tile tile, const uchar4* triples, const uchar4* corners, const double* products,
                 const double* __restrict__ v_bc, const double* __restrict__ v_ac, const double* __restrict__ v_ab,
                 const double* __restrict__ t1, const double* __restrict__ eps_occ, const double* __restrict__ eps_vir,
                 double* parts) {
  __shared__ double cubes[ORDERS][CUBE];
  const Three places = unpacked(triples[blockIdx.y], 1), corner = unpacked(corners[blockIdx.x], EDGE);
  assemble_cubes(tile, products, places, corner, cubes);

  const int no = tile.no, b_length = tile.block_lengths[1], c_length = tile.block_lengths[2];
  const int a = tile.first_virtuals[0] + places.at[0], b = tile.first_virtuals[1] + places.at[1],
            c = tile.first_virtuals[2] + places.at[2];
  v_bc += (places.at[1] * c_length + places.at[2]) * no * no;
  v_ac += (places.at[0] * c_length + places.at[2]) * no * no;
  v_ab += (places.at[0] * b_length + places.at[1]) * no * no;

  const Three local = element_along(2), occupied = plus(corner, local);
  const int low = occupied.at[0], middle = occupied.at[1], high = occupied.at[2];
  double energy = 0;
  if (exists(occupied, no) && low <= middle && middle <= high && low < high) {
    double products_wz = 0, w_sums[2] = {}, z_sums[2] = {};
#pragma unroll
    for (int number = 0; number < ORDERS; number++) {
      const Three index = permuted(occupied, number);
      const int i = index.at[0], j = index.at[1], k = index.at[2];
      const double w = cubes[order_number(permuted(corner, number))][place_in_cube(permuted(local, number))];
      double z = fma(t1[a * no + i], v_bc[j * no + k], w);
      z = fma(t1[b * no + j], v_ac[i * no + k], z);
      z = fma(t1[c * no + k], v_ab[i * no + j], z);
      products_wz = fma(w, z, products_wz);
      w_sums[is_odd(number)] += w;
      z_sums[is_odd(number)] += z;
    }
    const double numerator = fma(w_sums[0], fma(-2.0, z_sums[1], z_sums[0]),
                                 fma(w_sums[1], fma(-2.0, z_sums[0], z_sums[1]), 3 * products_wz));
    const double denominator = (eps_vir[a] + eps_vir[b] + eps_vir[c]) - (eps_occ[low] + eps_occ[middle] + eps_occ[high]);
    const double weight = (a < b && b < c ? -2.0 : -1.0) * (low == middle || middle == high ? 0.5 : 1.0);
    energy = weight * numerator / denominator;
  }
  energy = block_sum(energy);
  if (threadIdx.x == 0) parts[u64(blockIdx.y) * gridDim.x + blockIdx.x] = energy;
}

// A warp adds the parts of one triple.
extern "C" __global__ void add_parts(u64 triples, u64 parts_per_triple, const double* parts, double* energies) {
  const u64 triple = thread_in_grid() / WARP;
  if (triple >= triples) return;
  double sum = 0;
  for (u64 part = lane(); part < parts_per_triple; part += WARP) sum += parts[triple * parts_per_triple + part];
  sum = warp_sum(sum);
  if (lane() == 0) energies[triple] = sum;
}
