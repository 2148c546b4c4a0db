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
constexpr int BLOCKS_PER_MULTIPROCESSOR = 1024 / THREADS;
// Odd strides spread a transposed access over the banks.
constexpr int PADDING = EDGE % 4 == 0;
constexpr int LINE = EDGE + PADDING, PLANE = EDGE * LINE + PADDING, CUBE = EDGE * PLANE;

// The twins of `Product` in products.rs and `Description` in cuda.rs.
struct Product {
  u32 start, strides[3], leading;
};

struct Tile {
  Product products[ORDERS];
  int first_virtuals[3], block_lengths[3], no;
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

__device__ constexpr Three permuted(Three values, int number) {
  const Three from = order(number);
  return {{values.at[from.at[0]], values.at[from.at[1]], values.at[from.at[2]]}};
}

__device__ inline Three unpacked(uchar4 bytes, int scale) {
  return {{bytes.x * scale, bytes.y * scale, bytes.z * scale}};
}

__device__ inline Three plus(Three a, Three b) { return {{a.at[0] + b.at[0], a.at[1] + b.at[1], a.at[2] + b.at[2]}}; }
__device__ inline int place_in_cube(Three local) { return local.at[0] * PLANE + local.at[1] * LINE + local.at[2]; }

__device__ inline bool has_element() { return THREADS == ELEMENTS || threadIdx.x < ELEMENTS; }

__device__ inline bool exists(Three index, int no) {
  return has_element() && index.at[0] < no && index.at[1] < no && index.at[2] < no;
}

// This thread's element of a cube, where neighbouring threads run along `axis`.
__device__ inline Three element_along(int axis) {
  const int slow = threadIdx.x / (EDGE * EDGE), middle = threadIdx.x / EDGE % EDGE, fast = threadIdx.x % EDGE;
  if (axis == 0) return {{fast, slow, middle}};
  return axis == 1 ? Three{{slow, fast, middle}} : Three{{slow, middle, fast}};
}

// Which of a block's three cubes coincide: the first two, the last two. As a type, this removes
// every branch between the loads, so that they are all under way at once.
template <bool LOW, bool HIGH> struct Ties {
  // Where the cube in order `number` is kept: at the first order that gives the same one.
  __device__ static constexpr int cube(int number) { return order_number(permuted({{0, !LOW, !LOW + !HIGH}}, number)); }
};

// A row of a cube is short. Fetching its neighbours into L2, for other blocks, makes longer bursts.
__device__ inline double load_product(const double* from) {
#if __CUDA_ARCH__ >= 800
  double value;
  asm("ld.global.nc.L2::256B.f64 %0, [%1];" : "=d"(value) : "l"(from));
  return value;
#else
  return __ldg(from);
#endif
}

// The sum of the two products that are contiguous along `axis`, at one element of W. Past the end of W
// it reads the last element, which nobody uses.
__device__ inline double two_products(const Tile& tile, const double* products, const u32 (&starts)[ORDERS], int axis,
                                      Three index) {
  double terms[2];
#pragma unroll
  for (int term = 0; term < 2; term++) {
    const int p = (axis + 1 + term) % 3, r = 3 - axis - p, number = order_number({{p, axis, r}}), last = tile.no - 1;
    const u32 x = min(index.at[p], last), y = min(index.at[axis], last), z = min(index.at[r], last);
    terms[term] = load_product(products + (starts[number] + x * tile.no + y + z * tile.products[number].leading));
  }
  return terms[0] + terms[1];
}

template <class Tied>
__device__ inline void assemble_tied(const Tile& tile, const double* products, Three places, Three corner,
                                     double (&cubes)[ORDERS][CUBE]) {
  u32 starts[ORDERS];
#pragma unroll
  for (int number = 0; number < ORDERS; number++) {
    const Product& product = tile.products[number];
    starts[number] = product.start + places.at[0] * product.strides[0] + places.at[1] * product.strides[1] +
                     places.at[2] * product.strides[2];
  }
  double sums[3][ORDERS];
#pragma unroll
  for (int axis = 0; axis < 3; axis++) {
#pragma unroll
    for (int cube = 0; cube < ORDERS; cube++)
      if (Tied::cube(cube) == cube)
        sums[axis][cube] =
            two_products(tile, products, starts, axis, plus(permuted(corner, cube), element_along(axis)));
  }
#pragma unroll
  for (int axis = 0; axis < 3; axis++) {
    const int place = place_in_cube(element_along(axis));
#pragma unroll
    for (int cube = 0; cube < ORDERS; cube++)
      if (Tied::cube(cube) == cube && has_element())
        cubes[cube][place] = axis == 0 ? sums[axis][cube] : cubes[cube][place] + sums[axis][cube];
    __syncthreads();
  }
}

// Fills `cubes` with each distinct permutation of the cube of W at `corner`.
__device__ inline void assemble_cubes(const Tile& tile, const double* products, Three places, Three corner,
                                      double (&cubes)[ORDERS][CUBE]) {
  const bool low = corner.at[0] == corner.at[1], high = corner.at[1] == corner.at[2];
  if (low && high) assemble_tied<Ties<true, true>>(tile, products, places, corner, cubes);
  else if (low) assemble_tied<Ties<true, false>>(tile, products, places, corner, cubes);
  else if (high) assemble_tied<Ties<false, true>>(tile, products, places, corner, cubes);
  else assemble_tied<Ties<false, false>>(tile, products, places, corner, cubes);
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
      w[((u64(blockIdx.y) * tile.no + index.at[0]) * tile.no + index.at[1]) * tile.no + index.at[2]] =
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

  const u32 no = tile.no, b_length = tile.block_lengths[1], c_length = tile.block_lengths[2];
  const u32 a = tile.first_virtuals[0] + places.at[0], b = tile.first_virtuals[1] + places.at[1],
            c = tile.first_virtuals[2] + places.at[2];
  const u32 bc = places.at[1] * c_length + places.at[2], ac = places.at[0] * c_length + places.at[2],
            ab = places.at[0] * b_length + places.at[1];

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
      double z = fma(t1[a * no + i], v_bc[(bc * no + j) * no + k], w);
      z = fma(t1[b * no + j], v_ac[(ac * no + i) * no + k], z);
      z = fma(t1[c * no + k], v_ab[(ab * no + i) * no + j], z);
      products_wz = fma(w, z, products_wz);
      w_sums[is_odd(number)] += w;
      z_sums[is_odd(number)] += z;
    }
    const double numerator = fma(w_sums[0], fma(-2.0, z_sums[1], z_sums[0]),
                                 fma(w_sums[1], fma(-2.0, z_sums[0], z_sums[1]), 3 * products_wz));
    const double denominator =
        (eps_vir[a] + eps_vir[b] + eps_vir[c]) - (eps_occ[low] + eps_occ[middle] + eps_occ[high]);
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
