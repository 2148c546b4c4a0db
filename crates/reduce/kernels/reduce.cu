// The reductions of one block of cells, singly and all in one pass.
//
// The cells are numbered without the gaps between rows and planes. A warp owns CELLS · WARP
// consecutive ones at a time, and each lane every WARP-th of those, so no lane idles on a short row.
#include "exact_sum.cuh"
#include "exp.cuh"

// The structs of walk.rs, which explains them.
struct Divisor {
  u32 multiplier, shift;

  __device__ u32 divide(u32 number) const { return __umulhi(2 * number, multiplier) >> shift; }
};

struct Walk {
  u32 cells, stride, row_gap, plane_gap;
  Divisor row_cells, plane_cells;

  __device__ u32 element(u32 cell) const {
    return cell * stride + row_cells.divide(cell) * row_gap + plane_cells.divide(cell) * plane_gap;
  }

  __device__ bool is_contiguous(u32 first, u32 count) const {
    const bool in_one_row = row_cells.divide(first) == row_cells.divide(first + count - 1);
    return stride == 1 && first + count <= cells && in_one_row;
  }
};

// One lane's cells of one batch. Those past the end repeat the last cell, which changes no peak.
template <int CELLS> struct Batch {
  double x[CELLS], y[CELLS], z[CELLS];
  u32 left;

  __device__ Batch exponentials() const {
    Batch result;
    portable_exps(x, result.x), portable_exps(y, result.y), portable_exps(z, result.z);
    result.left = left;
    return result;
  }

  template <class Term> __device__ void add_to(exact::Sum& sum, Term term) const {
    double terms[CELLS];
#pragma unroll
    for (int cell = 0; cell < CELLS; cell++) terms[cell] = term(x[cell], y[cell], z[cell]);
    if (left < CELLS * WARP) {
#pragma unroll
      for (int cell = 0; cell < CELLS; cell++) terms[cell] = cell * WARP + lane() < left ? terms[cell] : 0.0;
    }
    sum.add(terms);
  }

  template <class Term> __device__ void add_to(exact::Peak& peak, Term term) const {
#pragma unroll
    for (int cell = 0; cell < CELLS; cell++) peak.add(term(x[cell], y[cell], z[cell]));
  }
};

// Calls `pass.add(batch, sums, peaks)` for each of this lane's batches. Fields that it ignores are not loaded.
template <class Pass, int CELLS>
__device__ inline void reduce_cells(const Walk& walk, const double* x, const double* y,
                                    const double* z, const exact::Workspace& workspace, Pass pass = Pass()) {
  constexpr int BATCH = CELLS * WARP;
  const auto load = [&](Batch<CELLS>& batch, int cell, u64 element) {
    batch.x[cell] = x[element], batch.y[cell] = y[element], batch.z[cell] = z[element];
  };
  const auto visit = [&](u32 number, exact::Sum* sums, exact::Peak* peaks) {
    Batch<CELLS> batch;
    const u32 first = number * BATCH;
    batch.left = walk.cells - first;
    if (walk.is_contiguous(first, BATCH)) {
      const u64 element = walk.element(first) + lane();
#pragma unroll
      for (int cell = 0; cell < CELLS; cell++) load(batch, cell, element + cell * WARP);
    } else {
#pragma unroll
      for (int cell = 0; cell < CELLS; cell++)
        load(batch, cell, walk.element(min(first + cell * WARP + lane(), walk.cells - 1)));
    }
    // Without this, the compiler moves each cell's loads behind the square root of the cell before.
    __syncwarp();
    pass.add(batch, sums, peaks);
  };
  exact::reduce<Pass::SUMS, Pass::PEAKS>((walk.cells + BATCH - 1) / BATCH, workspace, visit);
}

__device__ inline double square(double value) { return value * value; }
__device__ inline double squared_length(double x, double y, double z) { return (x * x + y * y) + z * z; }

#define TERM(name, value) \
  struct name { __device__ double operator()(double x, double y, double z) const { return value; } };
TERM(ScalarMax, x)
TERM(ScalarMin, -x)
TERM(ScalarRms, square(x))
TERM(ScalarSum, x)
TERM(VectorMax, sqrt(squared_length(x, y, z)))
TERM(VectorMin, -sqrt(squared_length(x, y, z)))
TERM(VectorRms, squared_length(x, y, z))
TERM(VectorSum, sqrt(squared_length(x, y, z)))

template <class Term> struct PeakOf {
  static constexpr int SUMS = 0, PEAKS = 1;
  template <int CELLS> __device__ static void add(const Batch<CELLS>& batch, exact::Sum*, exact::Peak* peaks) {
    batch.add_to(peaks[0], Term());
  }
};

template <class Term> struct SumOf {
  static constexpr int SUMS = 1, PEAKS = 0;
  template <int CELLS> __device__ static void add(const Batch<CELLS>& batch, exact::Sum* sums, exact::Peak*) {
    batch.add_to(sums[0], Term());
  }
};

template <class Term> struct SumOfExp : SumOf<Term> {
  template <int CELLS> __device__ static void add(const Batch<CELLS>& batch, exact::Sum* sums, exact::Peak*) {
    batch.exponentials().add_to(sums[0], Term());
  }
};

// Sums and peaks are each numbered in the order of `Reduction::ALL`. The compiler computes shared terms once.
struct AllTen {
  static constexpr int SUMS = 6, PEAKS = 4;
  template <int CELLS> __device__ static void add(const Batch<CELLS>& batch, exact::Sum* sums, exact::Peak* peaks) {
    batch.add_to(peaks[0], ScalarMax());
    batch.add_to(peaks[1], ScalarMin());
    batch.add_to(peaks[2], VectorMax());
    batch.add_to(peaks[3], VectorMin());
    batch.add_to(sums[5], VectorSum());
    batch.add_to(sums[3], VectorRms());
    batch.add_to(sums[0], ScalarRms());
    batch.add_to(sums[2], ScalarSum());
    const Batch<CELLS> exponentials = batch.exponentials();
    exponentials.add_to(sums[1], ScalarRms());
    exponentials.add_to(sums[4], VectorRms());
  }
};

// The struct of rescale.rs, which explains it.
struct Rescale {
  double shift, factor;
};

// The places in `Reduction::ALL` that a second pass tells apart.
enum Place : u32 { SCALAR_RMS_EXP = 3, VECTOR_MAX = 5, VECTOR_MIN = 6, VECTOR_RMS_EXP = 8, VECTOR_SUM = 9 };

// The second pass of a reduction whose squares left the range. It is rare, so two kernels serve them all.
template <bool IS_PEAK> struct Rescaled {
  static constexpr int SUMS = !IS_PEAK, PEAKS = IS_PEAK;
  Rescale rescale;
  u32 place;

  __device__ double apply(double cell) const { return (cell + rescale.shift) * rescale.factor; }

  __device__ double operator()(double x, double y, double z) const {
    const double squares = place < VECTOR_MAX ? square(x) : squared_length(x, y, z);
    if (IS_PEAK) return place == VECTOR_MIN ? -sqrt(squares) : sqrt(squares);
    return place == VECTOR_SUM ? sqrt(squares) : squares;
  }

  template <int CELLS> __device__ void add(Batch<CELLS> batch, exact::Sum* sums, exact::Peak* peaks) const {
#pragma unroll
    for (int cell = 0; cell < CELLS; cell++)
      batch.x[cell] = apply(batch.x[cell]), batch.y[cell] = apply(batch.y[cell]), batch.z[cell] = apply(batch.z[cell]);
    if constexpr (IS_PEAK) {
      batch.add_to(peaks[0], *this);
    } else {
      if (place == SCALAR_RMS_EXP || place == VECTOR_RMS_EXP) batch = batch.exponentials();
      batch.add_to(sums[0], *this);
    }
  }
};

// The cells of a lane in one batch. cuda.rs has the same.
constexpr int SCALAR_CELLS = 8, VECTOR_CELLS = 4;

#define KERNEL(name, Pass, CELLS, RESIDENT_BLOCKS)                                                   \
  extern "C" __global__ void __launch_bounds__(exact::THREADS, RESIDENT_BLOCKS)                      \
      name(Walk walk, const double* x, const double* y, const double* z, exact::Workspace workspace) { \
    reduce_cells<Pass, CELLS>(walk, x, y, z, workspace);                                             \
  }
KERNEL(scalar_max, PeakOf<ScalarMax>, SCALAR_CELLS, 4)
KERNEL(scalar_min, PeakOf<ScalarMin>, SCALAR_CELLS, 4)
KERNEL(scalar_rms, SumOf<ScalarRms>, SCALAR_CELLS, 4)
KERNEL(scalar_rms_exp, SumOfExp<ScalarRms>, SCALAR_CELLS, 4)
KERNEL(scalar_sum, SumOf<ScalarSum>, SCALAR_CELLS, 4)
KERNEL(vector_max, PeakOf<VectorMax>, VECTOR_CELLS, 4)
KERNEL(vector_min, PeakOf<VectorMin>, VECTOR_CELLS, 4)
KERNEL(vector_rms, SumOf<VectorRms>, VECTOR_CELLS, 4)
KERNEL(vector_rms_exp, SumOfExp<VectorRms>, VECTOR_CELLS, 4)
KERNEL(vector_sum, SumOf<VectorSum>, VECTOR_CELLS, 4)
KERNEL(all_ten, AllTen, VECTOR_CELLS, 2)

#define RESCALED_KERNEL(name, IS_PEAK)                                                                \
  extern "C" __global__ void __launch_bounds__(exact::THREADS)                                        \
      name(Walk walk, const double* x, const double* y, const double* z, exact::Workspace workspace,  \
           Rescale rescale, u32 place) {                                                              \
    reduce_cells<Rescaled<IS_PEAK>, VECTOR_CELLS>(walk, x, y, z, workspace, {rescale, place});        \
  }
RESCALED_KERNEL(rescaled_sum, false)
RESCALED_KERNEL(rescaled_peak, true)
