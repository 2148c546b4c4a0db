// The device's twin of `Seeded` in rankproof-numerics: the same values, bit for bit.
#pragma once
#include "warp.cuh"

__device__ inline u64 scramble(u64 key, u64 index) {
  u64 state = key + (index + 1) * 0x9e3779b97f4a7c15ull;
  state = (state ^ state >> 30) * 0xbf58476d1ce4e5b9ull;
  state = (state ^ state >> 27) * 0x94d049bb133111ebull;
  return state ^ state >> 31;
}

__device__ inline double seeded_real(u64 key, u64 index) {
  constexpr u64 SIGN_AND_FOUR_BINADES = 1ull << 63 | ((1ull << 54) - 1);
  return __longlong_as_double((scramble(key, index) & SIGN_AND_FOUR_BINADES) + __double_as_longlong(0.0625));
}

__device__ inline double seeded_integer(u64 key, u64 index, u32 width) {
  const u64 bits = scramble(key, index);
  const double magnitude = double(max(bits & ((1ull << width) - 1), 2ull));
  return bits >> 63 ? -magnitude : magnitude;
}
