// The device's twin of `green.rs`: the mean of 1/r over a cell. Each thread owns one cell.
#include "warp.cuh"

// `Request` of `cuda.rs`.
struct Request {
  u64 first[3], shape[3];
  double spacing[3];
  // Gauss–Legendre nodes on [−½, ½], each with its weight.
  double near_rule[6][2], far_rule[4][2];
};

// In units of the longest spacing.
constexpr double NEAR_FROM = 4, FAR_FROM = 16, SERIES_FROM = 64;

// A third of the antiderivative; the others follow by rotating the coordinates.
__device__ double antiderivative_part(double x, double y, double z, double r) {
  return y * z * asinh(x / sqrt(y * y + z * z)) - 0.5 * x * x * atan(y * z / (x * r));
}

__device__ double closed_form(const double (&centre)[3], const double (&h)[3]) {
  double sum = 0;
#pragma unroll 1
  for (int corner = 0; corner < 8; corner++) {
    const double a = corner & 4 ? 0.5 : -0.5, b = corner & 2 ? 0.5 : -0.5, c = corner & 1 ? 0.5 : -0.5;
    const double x = fma(a, h[0], centre[0]), y = fma(b, h[1], centre[1]), z = fma(c, h[2], centre[2]);
    const double r = sqrt(x * x + y * y + z * z);
    sum += 8 * a * b * c *
           (antiderivative_part(x, y, z, r) + antiderivative_part(y, z, x, r) + antiderivative_part(z, x, y, r));
  }
  return sum / (h[0] * h[1] * h[2]);
}

template <int POINTS>
__device__ __forceinline__ double quadrature(const double (&rule)[POINTS][2], const double (&centre)[3],
                                             const double (&h)[3]) {
  double sum = 0;
#pragma unroll 1
  for (int a = 0; a < POINTS; a++) {
    const double x = fma(rule[a][0], h[0], centre[0]);
    double plane = 0;
#pragma unroll 1
    for (int b = 0; b < POINTS; b++) {
      const double y = fma(rule[b][0], h[1], centre[1]), across = fma(x, x, y * y);
      double line = 0;
#pragma unroll
      for (int c = 0; c < POINTS; c++) {
        const double z = fma(rule[c][0], h[2], centre[2]);
        line = fma(rule[c][1], rsqrt(fma(z, z, across)), line);
      }
      plane = fma(rule[b][1], line, plane);
    }
    sum = fma(rule[a][1], plane, sum);
  }
  return sum;
}

__device__ double series(const double (&centre)[3], const double (&h)[3], double r_squared) {
  const double inverse = rsqrt(r_squared), inverse_squared = inverse * inverse;
  double u[3], q[3], sum = 0;
#pragma unroll
  for (int d = 0; d < 3; d++) {
    u[d] = centre[d] * centre[d] * inverse_squared;
    q[d] = h[d] * h[d] * inverse_squared;
  }
#pragma unroll
  for (int d = 0; d < 3; d++) {
    const int e = (d + 1) % 3;
    const double second = fma(u[d], 3.0 / 24, -1.0 / 24);
    const double fourth = fma(fma(u[d], 105.0 / 1920, -90.0 / 1920), u[d], 9.0 / 1920);
    const double mixed = fma(fma(u[d], 105.0 / 576, -15.0 / 576), u[e], fma(u[d], -15.0 / 576, 3.0 / 576));
    sum = fma(q[d], fma(q[e], mixed, fma(q[d], fourth, second)), sum);
  }
  return fma(sum, inverse, inverse);
}

extern "C" __global__ void tabulate(const __grid_constant__ Request request, double* table) {
  const u64 index = thread_in_grid(), row = index / request.shape[2], plane = row / request.shape[1];
  if (plane >= request.shape[0]) return;
  const u64 cell[3] = {plane, row - plane * request.shape[1], index - row * request.shape[2]};
  const double h[3] = {request.spacing[0], request.spacing[1], request.spacing[2]};
  double centre[3], r_squared = 0;
#pragma unroll
  for (int d = 0; d < 3; d++) {
    centre[d] = double(request.first[d] + cell[d]) * h[d];
    r_squared += centre[d] * centre[d];
  }
  const double longest = fmax(h[0], fmax(h[1], h[2]));
  const auto reaches = [&](double cells) { return r_squared >= cells * cells * (longest * longest); };
  table[index] = reaches(SERIES_FROM) ? series(centre, h, r_squared)
                 : reaches(FAR_FROM)  ? quadrature(request.far_rule, centre, h)
                 : reaches(NEAR_FROM) ? quadrature(request.near_rule, centre, h)
                                      : closed_form(centre, h);
}
