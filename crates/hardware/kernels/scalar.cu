// The tests of every unit but the tensor cores. units/scalar.rs has their twins on the CPU.
#include "program.cuh"

// ---- Floating point. A word holds one value, or two of 16 bits.

#define FLOAT_FORMAT(Name, Bits, constraint, type, sign, exponent_unit)                                        \
  struct Name {                                                                                                \
    using Word = Bits;                                                                                         \
    static constexpr Word SIGN = sign, EXPONENT_UNIT = exponent_unit, EXPONENT = SIGN - EXPONENT_UNIT;         \
    static constexpr Word ONE = (SIGN >> 1) - EXPONENT_UNIT;                                                   \
    static __device__ Word fma(Word a, Word b, Word c) {                                                       \
      asm volatile("fma.rn." type " %0, %1, %2, %3;" : "=" constraint(a) : constraint(a), constraint(b), constraint(c)); \
      return a;                                                                                                \
    }                                                                                                          \
    static __device__ Word add(Word a, Word b) {                                                               \
      asm volatile("add.rn." type " %0, %1, %2;" : "=" constraint(a) : constraint(a), constraint(b));          \
      return a;                                                                                                \
    }                                                                                                          \
    static __device__ Word multiply(Word a, Word b) {                                                          \
      asm volatile("mul.rn." type " %0, %1, %2;" : "=" constraint(a) : constraint(a), constraint(b));          \
      return a;                                                                                                \
    }                                                                                                          \
  }

FLOAT_FORMAT(F64, u64, "l", "f64", 1ull << 63, 1ull << 52);
FLOAT_FORMAT(F32, u32, "r", "f32", 0x80000000u, 0x00800000u);
FLOAT_FORMAT(F16, u32, "r", "f16x2", 0x80008000u, 0x04000400u);
FLOAT_FORMAT(Bf16, u32, "r", "bf16x2", 0x80008000u, 0x00800080u);

// Finite operands never give a NaN, whose bits are not specified. An exponent of all ones loses its top bit.
template <class Format> __device__ inline auto finite(typename Format::Word bits) {
  return bits ^ ((bits & Format::EXPONENT) + Format::EXPONENT_UNIT & Format::SIGN) >> 1;
}

// a and c are any finite values. b is near c/a, so that the sum carries and cancels.
template <class Format, bool HAS_ADD = true> __device__ inline void test_floats(const Job& job, u32* out) {
  using Word = typename Format::Word;
  constexpr Word SPREAD = ~Format::EXPONENT | 7 * Format::EXPONENT_UNIT, CENTRE = Format::ONE - 4 * Format::EXPONENT_UNIT;
  run<ROTATING>(job, out, STEP {
    const Word a = finite<Format>(own.next<Word>()), c = finite<Format>(own.next<Word>());
    const Word b = finite<Format>(c - a + CENTRE + (own.next<Word>() & SPREAD));
    digest.add(Format::fma(a, b, c));
    digest.add(Format::fma(a, b, c ^ Format::SIGN));
    digest.add(Format::fma(a, c, b));
    digest.add(Format::fma(b, c, a));
    if constexpr (HAS_ADD) digest.add(Format::add(a, c)), digest.add(Format::multiply(a, b));
  });
}

PROGRAM(f64_arithmetic) { test_floats<F64>(job, out); }
PROGRAM(f32_arithmetic) { test_floats<F32>(job, out); }
PROGRAM(f16_arithmetic) { test_floats<F16>(job, out); }
#if __CUDA_ARCH__ >= 800
// Before sm_90, bf16 has no other operation than fma.
PROGRAM(bf16_arithmetic) { test_floats<Bf16, false>(job, out); }
#endif

// ---- Integers and special functions.

PROGRAM(integers) {
  run<ROTATING>(job, out, STEP {
    const u32 a = own.next(), b = own.next(), c = own.next();
    u32 bytes_dot;
    asm("dp4a.s32.s32 %0, %1, %2, %3;" : "=r"(bytes_dot) : "r"(a), "r"(b), "r"(c));
    digest.add(bytes_dot);
    digest.add(u64(a) * b + (u64(c) << 32 | a));
    digest.add(u32(__mulhi(b, c)));
    digest.add(u32(__popc(a)));
    digest.add(__brev(b));
    digest.add(u32(__clz(c >> a % 32)));
    digest.add(__funnelshift_r(a, b, c));
    digest.add(__byte_perm(a, b, c & 0x7777));
    digest.add(u32(min(int(a), int(b))));
    digest.add(a & b | ~a & c);
  });
}

#define ADD_RESULT(instruction, operand)                                  \
  {                                                                       \
    u32 result;                                                           \
    asm volatile(instruction " %0, %1;" : "=r"(result) : "r"(operand));   \
    digest.add(result);                                                   \
  }

PROGRAM(special_functions) {
  run<ROTATING>(job, out, STEP {
    const u32 any = own.next(), positive = any & ~F32::SIGN;
    // From 2⁻⁸ to 2⁸, where the results are neither 0, 1 nor infinite.
    const u32 moderate = (own.next() & (~F32::EXPONENT | 15 * F32::EXPONENT_UNIT)) + F32::ONE - 8 * F32::EXPONENT_UNIT;
    ADD_RESULT("rcp.approx.ftz.f32", any);
    ADD_RESULT("rsqrt.approx.ftz.f32", positive);
    ADD_RESULT("sqrt.approx.ftz.f32", positive);
    ADD_RESULT("lg2.approx.ftz.f32", positive);
    ADD_RESULT("ex2.approx.ftz.f32", moderate);
    ADD_RESULT("sin.approx.ftz.f32", moderate);
    ADD_RESULT("cos.approx.ftz.f32", moderate);
#if __CUDA_ARCH__ >= 750
    ADD_RESULT("tanh.approx.f32", moderate);
#endif
    ADD_RESULT("cvt.rni.s32.f32", moderate);
    ADD_RESULT("cvt.rz.f32.s32", any);
  });
}

// ---- Moving data between threads.

PROGRAM(shuffles) {
  run<FIXED>(job, out, STEP {
    const u32 value = own.next(), source = own.next() % WARP, distance = common.next() % WARP;
    digest.add(__shfl_sync(ALL_LANES, value, source));
    digest.add(__shfl_xor_sync(ALL_LANES, value, distance));
    digest.add(__shfl_up_sync(ALL_LANES, value, distance));
    digest.add(__shfl_down_sync(ALL_LANES, value, distance));
    digest.add(__ballot_sync(ALL_LANES, value >> 31));
  });
}

// Every word gets a random value and then its inverse, and is read by the thread at the other end of the block.
PROGRAM(shared_memory) {
  volatile u32* words = shared_words;
  run<FIXED>(job, out, STEP {
    const u32 key = common.next();
#pragma unroll 1
    for (u32 inverted = 0; inverted < 2; inverted++) {
#pragma unroll 1
      for (u32 index = threadIdx.x; index < job.shared_words; index += THREADS) words[index] = u32(scramble(key, index)) ^ -inverted;
      __syncthreads();
#pragma unroll 1
      for (u32 index = threadIdx.x; index < job.shared_words; index += THREADS) digest.add(words[job.shared_words - 1 - index]);
      __syncthreads();
    }
  });
}

// Each thread works on a word of its own, and then all lanes add to the word of lane 0.
__device__ inline void test_atomics(u32* word, u32 a, u32 b, u32 c, Digest& digest) {
  atomicExch(word, a);
  digest.add(atomicAdd(word, b));
  digest.add(atomicXor(word, c));
  digest.add(atomicMax(word, a));
  digest.add(atomicOr(word, b));
  digest.add(atomicMin(word, c));
  digest.add(atomicCAS(word, c, a));
  digest.add(atomicAnd(word, b));
  digest.add(atomicExch(word, 0));
  __syncwarp();
  atomicAdd(word - lane(), c);
  __syncwarp();
  digest.add(atomicExch(word, 0));
}

PROGRAM(atomics) {
  run<FIXED>(job, out, STEP {
    const u32 a = own.next(), b = own.next(), c = own.next();
    test_atomics(shared_words + threadIdx.x, a, b, c, digest);
    test_atomics(out + thread_in_grid(), a, b, c, digest);
  });
}
