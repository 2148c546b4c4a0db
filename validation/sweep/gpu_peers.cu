// What the project's own programs cannot time; CUB can only be called from C++. Prints median seconds as JSON lines.
//
//   gpu_peers cub CELLS       its inexact reductions, without ghosts, each with its result on the host
//   gpu_peers floor BYTES...  a launch, a kernel that only reads so much, and the wait
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cub/device/device_reduce.cuh>
#include <string>
#include <thrust/iterator/counting_iterator.h>
#include <vector>

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "%s\n", cudaGetErrorString(status));
  std::exit(3);
}

void print(const std::string& name, double seconds) { std::printf("{\"%s\": %g}\n", name.c_str(), seconds); }

template <class Call>
double median_seconds(Call call) {
  std::vector<double> samples;
  for (double total = 0; samples.size() < 21 || total < 0.02; total += samples.back()) {
    const auto start = std::chrono::steady_clock::now();
    call();
    samples.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::sort(samples.begin(), samples.end());
  return samples[samples.size() / 2];
}

constexpr int THREADS = 256, LOADS = 4;

__global__ void only_read(double2* values, size_t count) {
  double sum = 0;
#pragma unroll
  for (int load = 0; load < LOADS; load++) {
    const size_t index = (size_t(blockIdx.x) * LOADS + load) * THREADS + threadIdx.x;
    const double2 pair = index < count ? __ldcs(values + index) : double2{};
    sum += pair.x + pair.y;
  }
  // Never true, but the compiler cannot know.
  if (isnan(sum)) values[0].x = sum;
}

__global__ void fill(double* values, size_t count) {
  const size_t index = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (index < count) values[index] = sin(double(index));
}

double* filled(size_t count) {
  double* values;
  check(cudaMalloc(&values, count * sizeof(double)));
  fill<<<count / THREADS + 1, THREADS>>>(values, count);
  return values;
}

void time_floor(size_t bytes) {
  const size_t pairs = bytes / sizeof(double2);
  double* values = filled(2 * pairs);
  print(std::to_string(bytes), median_seconds([&] {
          only_read<<<pairs / (THREADS * LOADS) + 1, THREADS>>>(reinterpret_cast<double2*>(values), pairs);
          check(cudaStreamSynchronize(0));
        }));
  check(cudaFree(values));
}

template <class Input, class Merge, class Term>
void time_case(const char* name, Input input, size_t cells, Merge merge, double empty, Term term) {
  double result, *total;
  void* scratch = nullptr;
  size_t bytes = 0;
  check(cudaMalloc(&total, sizeof(double)));
  const auto reduce = [&] { check(cub::DeviceReduce::TransformReduce(scratch, bytes, input, total, cells, merge, term, empty)); };
  reduce();
  check(cudaMalloc(&scratch, bytes));
  print(std::string("reduce/") + name, median_seconds([&] {
          reduce();
          check(cudaMemcpy(&result, total, sizeof(double), cudaMemcpyDeviceToHost));
        }));
}

void time_cub(size_t cells) {
  const double *x = filled(cells), *y = filled(cells), *z = filled(cells);
  const thrust::counting_iterator<size_t> indices(0);
  const cuda::std::plus<> sum;
  const cuda::maximum<> max;
  const cuda::minimum<> min;
  const auto value = [] __host__ __device__(double f) { return f; };
  const auto square = [] __host__ __device__(double f) { return f * f; };
  const auto exp_square = [=] __host__ __device__(double f) { return square(exp(f)); };
  const auto squares = [=] __host__ __device__(size_t i) { return square(x[i]) + square(y[i]) + square(z[i]); };
  const auto length = [=] __host__ __device__(size_t i) { return sqrt(squares(i)); };
  const auto exp_squares = [=] __host__ __device__(size_t i) { return exp_square(x[i]) + exp_square(y[i]) + exp_square(z[i]); };

  time_case("scalar/max", x, cells, max, -INFINITY, value);
  time_case("scalar/min", x, cells, min, INFINITY, value);
  time_case("scalar/rms", x, cells, sum, 0, square);
  time_case("scalar/rms-exp", x, cells, sum, 0, exp_square);
  time_case("scalar/sum", x, cells, sum, 0, value);
  // The root of an extreme can wait until the end.
  time_case("vector/max", indices, cells, max, -INFINITY, squares);
  time_case("vector/min", indices, cells, min, INFINITY, squares);
  time_case("vector/rms", indices, cells, sum, 0, squares);
  time_case("vector/rms-exp", indices, cells, sum, 0, exp_squares);
  time_case("vector/sum", indices, cells, sum, 0, length);
}

int main(int count, char** arguments) {
  for (int next = 2; next < count; next++)
    (arguments[1] == std::string("cub") ? time_cub : time_floor)(std::stoull(arguments[next]));
}
