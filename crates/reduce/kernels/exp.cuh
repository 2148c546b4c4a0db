// The twin of `exp` in exp.rs, which explains it: the same operations, so the same bits.
#pragma once

// 1/n! + r·(1/(n + 1)! + …), up to the power 13 of the whole series.
template <int N, long long FACTORIAL> __device__ inline double taylor_from(double r) {
  if constexpr (N == 13) return 1.0 / FACTORIAL;
  else return fma(taylor_from<N + 1, FACTORIAL * (N + 1)>(r), r, 1.0 / FACTORIAL);
}

__device__ inline double portable_exp(double x) {
  constexpr double LOG2_E = 1.4426950408889634, LN_2 = 0.6931471805599453, LN_2_REST = 2.3190468138462996e-17;
  constexpr double ROUNDER = 6755399441055744.0, LEAST = -746.0, GREATEST = 710.0;
  x = x < LEAST ? LEAST : x > GREATEST ? GREATEST : x;
  const double shifted = fma(x, LOG2_E, ROUNDER);
  const double k = shifted - ROUNDER;
  const double r = fma(k, -LN_2_REST, fma(k, -LN_2, x));
  const unsigned both_fields = unsigned(__double2loint(shifted)) + 2 * 1023, first_field = both_fields / 2;
  return taylor_from<0, 1>(r) * __hiloint2double(first_field << 20, 0) *
         __hiloint2double((both_fields - first_field) << 20, 0);
}
