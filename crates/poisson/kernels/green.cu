// The device's twin of `green.rs`: the mean of 1/r over a cell. Each thread owns one cell, but for those
// nearest the origin: one thread would take longer over their closed form than all others over a small
// table, so the first warps of the grid take one each.
#include "warp.cuh"

// `Request` of `cuda.rs`.
struct Request {
  // The first `near` cells along each axis hold all that need the closed form.
  u64 first[3], shape[3], near[3];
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

// A lane has one part at one corner. All get the result.
__device__ double closed_form(const double (&centre)[3], const double (&h)[3]) {
  constexpr int CORNERS = 8;
  const int corner = lane() % CORNERS, turns = lane() / CORNERS;
  const double a = corner & 4 ? 0.5 : -0.5, b = corner & 2 ? 0.5 : -0.5, c = corner & 1 ? 0.5 : -0.5;
  const double x = fma(a, h[0], centre[0]), y = fma(b, h[1], centre[1]), z = fma(c, h[2], centre[2]);
  const auto turned = [&](double first, double second, double third) { return turns == 0 ? first : turns == 1 ? second : third; };
  const double part = antiderivative_part(turned(x, y, z), turned(y, z, x), turned(z, x, y), sqrt(x * x + y * y + z * z));
  const auto of_turn = [&](int turns) { return __shfl_sync(ALL_LANES, part, turns * CORNERS + corner); };
  const double term = 8 * a * b * c * (of_turn(0) + of_turn(1) + of_turn(2));
  double sum = 0;
#pragma unroll
  for (int other = 0; other < CORNERS; other++) sum += __shfl_sync(ALL_LANES, term, other);
  return sum / (h[0] * h[1] * h[2]);
}

// `rsqrt` of a normal number. Without its branch for the others, several can be under way at once.
__device__ inline double inverse_root(double square) {
  double guess;
  asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(guess) : "d"(square));
  const double error = fma(square, -(guess * guess), 1.0);
  return fma(fma(error, 0.375, 0.5), guess * error, guess);
}

template <int POINTS>
__device__ __forceinline__ double quadrature(const double (&rule)[POINTS][2], const double (&centre)[3],
                                             const double (&h)[3]) {
  double sum = 0;
#pragma unroll 1
  for (int a = 0; a < POINTS; a++) {
    const double x = fma(rule[a][0], h[0], centre[0]);
    double plane = 0;
#pragma unroll 2
    for (int b = 0; b < POINTS; b++) {
      const double y = fma(rule[b][0], h[1], centre[1]), across = fma(x, x, y * y);
      double line = 0;
#pragma unroll
      for (int c = 0; c < POINTS; c++) {
        const double z = fma(rule[c][0], h[2], centre[2]);
        line = fma(rule[c][1], inverse_root(fma(z, z, across)), line);
      }
      plane = fma(rule[b][1], line, plane);
    }
    sum = fma(rule[a][1], plane, sum);
  }
  return sum;
}

__device__ double series(const double (&centre)[3], const double (&h)[3], double r_squared) {
  const double inverse = inverse_root(r_squared), inverse_squared = inverse * inverse;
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
  const u64 near_threads = WARP * request.near[0] * request.near[1] * request.near[2];
  const bool as_warp = thread_in_grid() < near_threads;
  const u64* box = as_warp ? request.near : request.shape;
  const u64 number = as_warp ? thread_in_grid() / WARP : thread_in_grid() - near_threads;
  const u64 row = number / box[2], plane = row / box[1];
  if (plane >= box[0]) return;
  const u64 cell[3] = {plane, row - plane * box[1], number - row * box[2]};
  const double h[3] = {request.spacing[0], request.spacing[1], request.spacing[2]};
  double centre[3], r_squared = 0;
#pragma unroll
  for (int d = 0; d < 3; d++) {
    centre[d] = double(request.first[d] + cell[d]) * h[d];
    r_squared += centre[d] * centre[d];
  }
  const double longest = fmax(h[0], fmax(h[1], h[2]));
  const auto reaches = [&](double cells) { return r_squared >= cells * cells * (longest * longest); };
  if (as_warp == reaches(NEAR_FROM)) return;
  const double mean = as_warp                ? closed_form(centre, h)
                      : reaches(SERIES_FROM) ? series(centre, h, r_squared)
                      : reaches(FAR_FROM)    ? quadrature(request.far_rule, centre, h)
                                             : quadrature(request.near_rule, centre, h);
  if (!as_warp || lane() == 0) table[(cell[0] * request.shape[1] + cell[1]) * request.shape[2] + cell[2]] = mean;
}
