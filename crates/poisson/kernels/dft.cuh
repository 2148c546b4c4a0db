// Discrete Fourier transforms of up to 16 points in one thread's registers, unrolled at compile time.
#pragma once

using Complex = double2;

// The sign of the exponent.
constexpr int FORWARD = -1, INVERSE = 1;

__device__ __forceinline__ Complex operator+(Complex a, Complex b) { return {a.x + b.x, a.y + b.y}; }
__device__ __forceinline__ Complex operator-(Complex a, Complex b) { return {a.x - b.x, a.y - b.y}; }
__device__ __forceinline__ Complex operator*(Complex a, double b) { return {a.x * b, a.y * b}; }
__device__ __forceinline__ Complex operator*(Complex a, Complex b) {
  return {fma(a.x, b.x, -(a.y * b.y)), fma(a.x, b.y, a.y * b.x)};
}
__device__ __forceinline__ Complex conjugate(Complex a) { return {a.x, -a.y}; }
__device__ __forceinline__ Complex add_scaled(Complex sum, Complex a, double b) {
  return {fma(a.x, b, sum.x), fma(a.y, b, sum.y)};
}
template <int SIGN> __device__ __forceinline__ Complex times_i(Complex a) {
  return SIGN > 0 ? Complex{-a.y, a.x} : Complex{a.y, -a.x};
}

// cos(2π·part/whole), from a Taylor series on the first eighth of the circle.
__device__ constexpr double cos_of_turn(int part, int whole) {
  part = (part % whole + whole) % whole;
  if (2 * part > whole) part = whole - part;
  if (4 * part > whole) return -cos_of_turn(whole - 2 * part, 2 * whole);
  const bool as_sine = 8 * part > whole;
  const double angle = 1.5707963267948966 * (as_sine ? whole - 4 * part : 4 * part) / whole;
  double sum = 1;
  for (int power = 20 + as_sine; power > 1; power -= 2) sum = 1 - sum * angle * angle / (power * (power - 1));
  return as_sine ? angle * sum : sum;
}

template <int WHOLE> struct Circle {
  double cosines[WHOLE] = {}, sines[WHOLE] = {};

  __device__ constexpr Circle() {
    for (int part = 0; part < WHOLE; part++) {
      cosines[part] = cos_of_turn(part, WHOLE);
      sines[part] = cos_of_turn(4 * part - WHOLE, 4 * WHOLE);
    }
  }
};

// exp(SIGN·2πi·part/WHOLE). In an unrolled loop it is a pair of constants.
template <int SIGN, int WHOLE> __device__ __forceinline__ Complex root(int part) {
  constexpr Circle<WHOLE> CIRCLE;
  return {CIRCLE.cosines[part % WHOLE], SIGN * CIRCLE.sines[part % WHOLE]};
}

template <int SIGN, int WHOLE> __device__ __forceinline__ Complex rotate(Complex a, int part) {
  return part == 0 ? a : 4 * part == WHOLE ? times_i<SIGN>(a) : a * root<SIGN, WHOLE>(part);
}

template <int SIGN, int R> __device__ __forceinline__ void dft(Complex (&v)[R]);

// Points n and R − n share their cosines, and outputs k and R − k their sums.
template <int SIGN, int R> __device__ __forceinline__ void odd_prime_dft(Complex (&v)[R]) {
  constexpr int PAIRS = R / 2;
  const Complex first = v[0];
  Complex sums[PAIRS], differences[PAIRS];
#pragma unroll
  for (int n = 0; n < PAIRS; n++) {
    sums[n] = v[n + 1] + v[R - 1 - n];
    differences[n] = v[n + 1] - v[R - 1 - n];
    v[0] = v[0] + sums[n];
  }
#pragma unroll
  for (int k = 1; k <= PAIRS; k++) {
    Complex even = first, odd = {};
#pragma unroll
    for (int n = 0; n < PAIRS; n++) {
      const Complex w = root<SIGN, R>(k * (n + 1));
      even = add_scaled(even, sums[n], w.x);
      odd = n == 0 ? differences[n] * w.y : add_scaled(odd, differences[n], w.y);
    }
    v[k] = even + times_i<1>(odd);
    v[R - k] = even - times_i<1>(odd);
  }
}

// B transforms of A points, then A of B. Coprime factors need no rotations in between (Good–Thomas).
template <int SIGN, int A, int B> __device__ __forceinline__ void composite_dft(Complex (&v)[A * B]) {
  constexpr int R = A * B;
  constexpr bool COPRIME = A % B != 0 && B % A != 0;
  Complex rows[A][B];
#pragma unroll
  for (int b = 0; b < B; b++) {
    Complex column[A];
#pragma unroll
    for (int a = 0; a < A; a++) column[a] = v[(B * a + (COPRIME ? A : 1) * b) % R];
    dft<SIGN>(column);
#pragma unroll
    for (int a = 0; a < A; a++) rows[a][b] = rotate<SIGN, R>(column[a], COPRIME ? 0 : a * b);
  }
#pragma unroll
  for (int a = 0; a < A; a++) dft<SIGN>(rows[a]);
#pragma unroll
  for (int k = 0; k < R; k++) v[k] = rows[k % A][COPRIME ? k % B : k / A];
}

// v[k] ← Σ v[n]·exp(SIGN·2πi·nk/R), for an R ≤ 16 with no prime factor above 7.
template <int SIGN, int R> __device__ __forceinline__ void dft(Complex (&v)[R]) {
  constexpr int FACTOR = R > 4 && R % 4 == 0 ? 4 : R % 2 == 0 ? 2 : R % 3 == 0 ? 3 : R;
  if constexpr (FACTOR < R) {
    composite_dft<SIGN, FACTOR, R / FACTOR>(v);
  } else if constexpr (R == 2) {
    const Complex difference = v[0] - v[1];
    v[0] = v[0] + v[1];
    v[1] = difference;
  } else if constexpr (R > 2) {
    odd_prime_dft<SIGN>(v);
  }
}
