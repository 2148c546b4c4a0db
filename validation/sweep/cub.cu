// The peer of `reduce`: CUB's inexact reductions of so many cells, without ghosts, each with its result
// on the host. CUB can only be called from C++. Prints median seconds by case id, as JSON.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cub/device/device_reduce.cuh>
#include <thrust/iterator/counting_iterator.h>
#include <vector>

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "%s\n", cudaGetErrorString(status));
  std::exit(3);
}

template <class Call>
double median_seconds(Call call) {
  std::vector<double> samples;
  for (double total = 0; samples.size() < 21 || total < 0.05; total += samples.back()) {
    const auto start = std::chrono::steady_clock::now();
    call();
    samples.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::sort(samples.begin(), samples.end());
  return samples[samples.size() / 2];
}

__global__ void nothing() {}

__global__ void fill(double* values, size_t count) {
  const size_t index = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (index < count) values[index] = sin(double(index));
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
  std::printf("\"reduce/%s\": %g, ", name, median_seconds([&] {
                reduce();
                check(cudaMemcpy(&result, total, sizeof(double), cudaMemcpyDeviceToHost));
              }));
}

int main(int, char** arguments) {
  const size_t cells = std::strtoull(arguments[1], nullptr, 10);
  double* fields[3];
  for (double*& field : fields) {
    check(cudaMalloc(&field, cells * sizeof(double)));
    fill<<<cells / 256 + 1, 256>>>(field, cells);
  }
  const double *x = fields[0], *y = fields[1], *z = fields[2];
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

  std::printf("{");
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
  std::printf("\"launch\": %g}\n", median_seconds([] {
                nothing<<<1, 1>>>();
                check(cudaDeviceSynchronize());
              }));
}
