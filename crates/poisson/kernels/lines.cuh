// The transform T of `axis.rs` on a tile of real lines: X[k] = Σ x[n]·exp(−2πi·n(k + ¼)/L).
//
// A block of THREADS threads owns the tile. Thread t works on line t % LINES, so that neighbours touch
// neighbouring lines, in memory and in the scratch area. There is one stage for each radix. A stage
// works in place, so one barrier parts it from the next. The first and the last use the caller's
// `load` and `store` instead of the scratch area.
#pragma once
#include "dft.cuh"
#include "warp.cuh"

template <int CELL_COUNT, int LINE_COUNT, int... RADICES> struct Axis {
  static constexpr int CELLS = CELL_COUNT, LINES = LINE_COUNT, LENGTH = (RADICES * ...);
  static constexpr int LAST = sizeof...(RADICES) - 1;

  __device__ static constexpr int radix(int stage) {
    const int radices[] = {RADICES...};
    return radices[stage];
  }
  // The distance between the points of a butterfly.
  __device__ static constexpr int span(int stage) { return stage < 0 ? LENGTH : span(stage - 1) / radix(stage); }
  // Each stage but the last has a table of twiddles, indexed by output and by place in the span.
  __device__ static constexpr int twiddles_before(int stage) {
    return stage == 0 ? 0 : twiddles_before(stage - 1) + span(stage - 2);
  }
  // The stages leave the frequencies with their digits reversed.
  template <int STAGE = LAST - 1> __device__ static int first_frequency(int butterfly) {
    if constexpr (STAGE <= 0) {
      return butterfly;
    } else {
      constexpr int R = radix(STAGE), WEIGHT = LENGTH / span(STAGE - 1);
      return butterfly % R * WEIGHT + first_frequency<STAGE - 1>(butterfly / R);
    }
  }
};

template <class A> struct Tile {
  using LastButterfly = Complex[A::radix(A::LAST)];

  Complex* scratch;
  const Complex* twiddles;
  // This thread's line among all lines of the pass, and whether there is such a line.
  u64 line;
  bool active;

  __device__ Tile(Complex* scratch, const Complex* twiddles, u32 tile, u64 lines)
      : scratch(scratch + threadIdx.x % A::LINES), twiddles(twiddles),
        line(u64(tile) * A::LINES + threadIdx.x % A::LINES), active(line < lines) {}

  // store(k, X[k]) for the line with x[n] = load(n).
  template <class Load, class Store> __device__ __forceinline__ void forward(Load load, Store store) const {
    descend<0>(load, [&](int butterfly, LastButterfly& v) {
      with_frequencies(butterfly, v, [&](int k, Complex& value) { store(k, value); });
    });
  }

  // store(n, Re Σ X[k]·exp(2πi·n(k + ¼)/L)) for the line with X[k] = load(k).
  template <class Load, class Store> __device__ __forceinline__ void inverse(Load load, Store store) const {
    for_butterflies<A::LAST>([&](int butterfly, LastButterfly& v) {
      with_frequencies(butterfly, v, [&](int k, Complex& value) { value = load(k); });
      invert<A::LAST>(butterfly, v, store);
    });
    ascend<A::LAST - 1>(store);
  }

  // Both, with X[k] multiplied by the real factor(k) while it is in registers.
  template <class Load, class Factor, class Store>
  __device__ __forceinline__ void convolve(Load load, Factor factor, Store store) const {
    descend<0>(load, [&](int butterfly, LastButterfly& v) {
      with_frequencies(butterfly, v, [&](int k, Complex& value) { value = value * factor(k); });
      invert<A::LAST>(butterfly, v, store);
    });
    ascend<A::LAST - 1>(store);
  }

 private:
  // Whether a point of the first stage lies before the padding. Most need no test at run time.
  __device__ __forceinline__ static bool is_cell(int butterfly, int r) {
    constexpr int SPAN = A::span(0);
    return (r + 1) * SPAN <= A::CELLS || butterfly + r * SPAN < A::CELLS;
  }

  template <int STAGE, class Body> __device__ __forceinline__ void for_butterflies(Body body) const {
    constexpr int R = A::radix(STAGE), COUNT = A::LENGTH / R, AT_ONCE = THREADS / A::LINES;
    constexpr int ROUNDS = (COUNT + AT_ONCE - 1) / AT_ONCE, UNROLLED = R * ROUNDS <= 24 ? ROUNDS : 1;
    if (!active) return;
#pragma unroll UNROLLED
    for (int round = 0; round < ROUNDS; round++) {
      const int butterfly = round * AT_ONCE + threadIdx.x / A::LINES;
      Complex v[R];
      if (COUNT % AT_ONCE == 0 || butterfly < COUNT) body(butterfly, v);
    }
  }

  template <int R, class Body>
  __device__ __forceinline__ static void with_frequencies(int butterfly, Complex (&v)[R], Body body) {
    const int first = A::first_frequency(butterfly);
#pragma unroll
    for (int r = 0; r < R; r++) body(first + r * (A::LENGTH / R), v[r]);
  }

  template <int STAGE> __device__ __forceinline__ Complex& point(u32 butterfly, int r) const {
    constexpr int R = A::radix(STAGE), SPAN = A::span(STAGE);
    return (scratch + (butterfly / SPAN * R * SPAN + butterfly % SPAN) * A::LINES)[r * SPAN * A::LINES];
  }

  template <int STAGE> __device__ __forceinline__ Complex twiddle(u32 butterfly, int r) const {
    constexpr int FIRST = A::twiddles_before(STAGE), SPAN = A::span(STAGE);
    return (twiddles + butterfly % SPAN)[FIRST + r * SPAN];
  }

  // The forward stages from STAGE on. The last hands its butterflies to `finish`.
  template <int STAGE, class Load, class Finish>
  __device__ __forceinline__ void descend(Load load, Finish finish) const {
    constexpr int R = A::radix(STAGE), SPAN = A::span(STAGE);
    for_butterflies<STAGE>([&](int butterfly, Complex (&v)[R]) {
#pragma unroll
      for (int r = 0; r < R; r++) {
        if constexpr (STAGE == 0) {
          // The quarter shift is this constant, times a factor that the twiddles hold.
          const double x = is_cell(butterfly, r) ? load(butterfly + r * SPAN) : 0.0;
          v[r] = r == 0 ? Complex{x, 0.0} : root<FORWARD, 4 * R>(r) * x;
        } else {
          v[r] = point<STAGE>(butterfly, r);
        }
      }
      dft<FORWARD>(v);
      if constexpr (STAGE == A::LAST) {
        finish(butterfly, v);
      } else {
#pragma unroll
        for (int r = 0; r < R; r++)
          point<STAGE>(butterfly, r) = STAGE > 0 && r == 0 ? v[r] : v[r] * twiddle<STAGE>(butterfly, r);
      }
    });
    if constexpr (STAGE < A::LAST) {
      __syncthreads();
      descend<STAGE + 1>(load, finish);
    }
  }

  // The inverse stages from STAGE back to the first.
  template <int STAGE, class Store> __device__ __forceinline__ void ascend(Store store) const {
    if constexpr (STAGE >= 0) {
      constexpr int R = A::radix(STAGE);
      __syncthreads();
      for_butterflies<STAGE>([&](int butterfly, Complex (&v)[R]) {
#pragma unroll
        for (int r = 0; r < R; r++) {
          v[r] = point<STAGE>(butterfly, r);
          if (STAGE == 0 || r > 0) v[r] = v[r] * conjugate(twiddle<STAGE>(butterfly, r));
        }
        invert<STAGE>(butterfly, v, store);
      });
      ascend<STAGE - 1>(store);
    }
  }

  template <int STAGE, int R, class Store>
  __device__ __forceinline__ void invert(int butterfly, Complex (&v)[R], Store store) const {
    constexpr int SPAN = A::span(STAGE);
    dft<INVERSE>(v);
#pragma unroll
    for (int r = 0; r < R; r++) {
      if constexpr (STAGE > 0) point<STAGE>(butterfly, r) = v[r];
      else if (is_cell(butterfly, r)) store(butterfly + r * SPAN, rotate<INVERSE, 4 * R>(v[r], r).x);
    }
  }
};
