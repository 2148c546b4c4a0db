// Indices and warp-wide steps that many kernels use. Blocks are one-dimensional.
#pragma once

using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;

constexpr int WARP = 32;
constexpr u32 ALL_LANES = 0xffffffffu;

__device__ inline int lane() { return threadIdx.x % WARP; }
__device__ inline int warp_in_block() { return threadIdx.x / WARP; }
__device__ inline u64 thread_in_grid() { return u64(blockIdx.x) * blockDim.x + threadIdx.x; }
__device__ inline u64 threads_in_grid() { return u64(gridDim.x) * blockDim.x; }

// A butterfly: every lane gets the same bits, from a tree that never changes.
template <class T> __device__ inline T warp_sum(T value) {
#pragma unroll
  for (int distance = WARP / 2; distance > 0; distance /= 2)
    value += __shfl_xor_sync(ALL_LANES, value, distance);
  return value;
}

template <class T> __device__ inline T warp_max(T value) {
#if __CUDA_ARCH__ >= 800
  if constexpr (sizeof(T) == 4) return __reduce_max_sync(ALL_LANES, value);
#endif
#pragma unroll
  for (int distance = WARP / 2; distance > 0; distance /= 2)
    value = max(value, __shfl_xor_sync(ALL_LANES, value, distance));
  return value;
}

// For `Kernel::overlapping`: once every block has said this, the next kernel's blocks may start.
__device__ inline void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Returns when the kernel before has ended, and its writes can be seen.
__device__ inline void wait_for_kernel_before() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}
