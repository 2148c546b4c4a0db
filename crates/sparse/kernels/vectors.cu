// Exact sums, updates and permutations of vectors.
#include "exact_sum.cuh"

constexpr int TERMS_PER_LANE = 8;
constexpr int BATCH = TERMS_PER_LANE * WARP;

// A warp owns BATCH consecutive terms at a time.
template <class Term> __device__ inline void sum_terms(u64 count, const exact::Workspace& workspace, Term term) {
  exact::reduce<1, 0>((count + BATCH - 1) / BATCH, workspace, [&](u64 batch, exact::Sum* sums, exact::Peak*) {
    const u64 first = batch * BATCH + lane();
    double terms[TERMS_PER_LANE];
    if ((batch + 1) * BATCH <= count) {
#pragma unroll
      for (int step = 0; step < TERMS_PER_LANE; step++) terms[step] = term(first + step * WARP);
    } else {
#pragma unroll
      for (int step = 0; step < TERMS_PER_LANE; step++)
        terms[step] = first + step * WARP < count ? term(first + step * WARP) : 0.0;
    }
    sums[0].add(terms);
  });
}

#define SUM_KERNEL(name, TERM)                                                                                     \
  extern "C" __global__ void __launch_bounds__(exact::THREADS, 4) name(                                            \
      u64 count, const double* __restrict__ v, const double* __restrict__ w, double scale, exact::Workspace work) { \
    sum_terms(count, work, [&](u64 i) { return TERM; });                                                           \
  }
SUM_KERNEL(sum_values, v[i])
SUM_KERNEL(sum_products, v[i] * w[i])
SUM_KERNEL(sum_squares, (scale * v[i]) * (scale * v[i]))

constexpr int UPDATES_PER_THREAD = 2;

// A block owns UPDATES_PER_THREAD · blockDim.x consecutive elements. The blocks start at the end, which a
// pass forwards has just left in the cache, and leave the start there for the next.
template <class Update> __device__ inline void update(u64 count, double* v, const double* w, Update updated) {
  const u64 first = u64(gridDim.x - 1 - blockIdx.x) * blockDim.x * UPDATES_PER_THREAD + threadIdx.x;
  double old[UPDATES_PER_THREAD], other[UPDATES_PER_THREAD];
#pragma unroll
  for (int step = 0; step < UPDATES_PER_THREAD; step++) {
    const u64 index = first + step * blockDim.x;
    if (index < count) old[step] = v[index], other[step] = w[index];
  }
#pragma unroll
  for (int step = 0; step < UPDATES_PER_THREAD; step++) {
    const u64 index = first + step * blockDim.x;
    if (index < count) v[index] = updated(old[step], other[step]);
  }
}

extern "C" __global__ void scale_add(u64 count, double alpha, double* v, const double* w) {
  update(count, v, w, [&](double v, double w) { return fma(alpha, v, w); });
}

extern "C" __global__ void add_scale(u64 count, double alpha, double* v, const double* w) {
  update(count, v, w, [&](double v, double w) { return fma(alpha, w, v); });
}

extern "C" __global__ void gather(u64 count, const u32* indices, const double* from, double* to) {
  if (thread_in_grid() < count) to[thread_in_grid()] = from[indices[thread_in_grid()]];
}

extern "C" __global__ void scatter(u64 count, const u32* indices, const double* from, double* to) {
  if (thread_in_grid() < count) to[indices[thread_in_grid()]] = from[thread_in_grid()];
}
