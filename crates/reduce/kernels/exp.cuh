// The twin of `exp` in exp.rs, which explains it: the same roundings, so the same bits.
#pragma once

// 1/n! + r·(1/(n + 1)! + …), up to the power 13 of the whole series.
template <int N, long long FACTORIAL> __device__ inline double taylor_from(double r) {
  if constexpr (N == 13) return 1.0 / FACTORIAL;
  else return fma(taylor_from<N + 1, FACTORIAL * (N + 1)>(r), r, 1.0 / FACTORIAL);
}

// Where x is MODERATE, the result is a normal number, and adding k to its exponent is as exact as multiplying.
template <bool MODERATE> __device__ inline double portable_exp(double x) {
  constexpr double LOG2_E = 1.4426950408889634, LN_2 = 0.6931471805599453, LN_2_REST = 2.3190468138462996e-17;
  constexpr double ROUNDER = 6755399441055744.0, LEAST = -746.0, GREATEST = 710.0;
  if (!MODERATE) x = x < LEAST ? LEAST : x > GREATEST ? GREATEST : x;
  const double shifted = fma(x, LOG2_E, ROUNDER);
  const double k = shifted - ROUNDER;
  const double series = taylor_from<0, 1>(fma(k, -LN_2_REST, fma(k, -LN_2, x)));
  const unsigned k_bits = __double2loint(shifted);
  if (MODERATE) return __hiloint2double(__double2hiint(series) + (k_bits << 20), __double2loint(series));
  const unsigned both_fields = k_bits + 2 * 1023, first_field = both_fields / 2;
  return series * __hiloint2double(first_field << 20, 0) * __hiloint2double((both_fields - first_field) << 20, 0);
}

// One branch for all values lets their series run side by side.
template <int COUNT> __device__ inline void portable_exps(const double (&x)[COUNT], double (&results)[COUNT]) {
  // High words compare as floats do. This is that of 512.
  const float limit = __int_as_float((1023 + 9) << 20);
  bool moderate = true;
#pragma unroll
  for (int n = 0; n < COUNT; n++) moderate &= fabsf(__int_as_float(__double2hiint(x[n]))) < limit;
  if (moderate) {
#pragma unroll
    for (int n = 0; n < COUNT; n++) results[n] = portable_exp<true>(x[n]);
  } else {
#pragma unroll
    for (int n = 0; n < COUNT; n++) results[n] = portable_exp<false>(x[n]);
  }
}
