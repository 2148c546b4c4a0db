// The frame of every test of a unit. Each multiprocessor runs one block, and all blocks get the same data.
//
// A thread feeds random operands to one kind of instruction and folds the results into a digest. No result
// becomes an operand, so a wrong one stays on its lane. The frame itself uses only plain integer arithmetic, so
// that a fault shows in the test of its own unit. units/reference.rs is its twin on the CPU.
#pragma once
#include "seeded.cuh"

constexpr int THREADS = 1024;

// As `OperandBits` in units/tensor.rs.
struct OperandBits {
  u64 own, common, fixed;
};

// As `Job` in units/cuda.rs.
struct Job {
  u64 key;
  u32 steps, repeats, shared_words, flipped_thread;
  OperandBits factor, addend;
};

extern __shared__ __align__(128) u32 shared_words[];

struct Random {
  u32 state;

  __device__ Random(u64 key, u32 stream) : state(scramble(key, stream)) {}

  template <class Word = u32> __device__ Word next() {
    if constexpr (sizeof(Word) == 8) {
      const u64 high = next();
      return high << 32 | next();
    } else {
      state = state * 747796405u + 2891336453u;
      return state ^ state >> 16;
    }
  }
};

// Each step is one-to-one, so no single wrong word is lost. The rotation keeps wrong top bits from cancelling.
struct Digest {
  u32 value;

  __device__ void add(u32 word) { value = __funnelshift_l(value, value, 13) * 0x9e3779b1u + word; }
  __device__ void add(u64 word) { add(u32(word)), add(u32(word >> 32)); }
};

__device__ inline u32 multiprocessor() {
  u32 number;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(number));
  return number;
}

// Whether the lanes pass their streams of operands on after each repeat, so that each lane sees all of them.
enum Streams { FIXED, ROTATING };

// Calls step(own, common, digest, number) with the lane's random numbers and those that all lanes have in common.
// `out` gets each thread's digest, and after those one more than each block's multiprocessor. That stays zero for a
// block that was preempted and went on elsewhere.
template <Streams STREAMS, class Step> __device__ inline void run(const Job& job, u32* out, Step step) {
  const u32 place = multiprocessor();
  bool has_moved = false;
  Digest total = {0};
#pragma unroll 1
  for (u32 repeat = 0; repeat < job.repeats; repeat++) {
    Random own(job.key, (lane() + (STREAMS == ROTATING ? repeat : 0)) % WARP), common(job.key, WARP);
    Digest digest = {repeat == 0 && thread_in_grid() == job.flipped_thread};
#pragma unroll 2
    for (u32 number = 0; number < job.steps; number++) step(own, common, digest, number);
    total.add(digest.value);
    has_moved |= multiprocessor() != place;
  }
  __syncthreads();
  out[thread_in_grid()] = total.value;
  if (threadIdx.x == 0 && !has_moved && multiprocessor() == place) out[threads_in_grid() + blockIdx.x] = place + 1;
}

#define PROGRAM(name) extern "C" __global__ void __launch_bounds__(THREADS) name(const Job job, u32* out)
#define STEP [&](Random & own, Random & common, Digest & digest, u32 number)
