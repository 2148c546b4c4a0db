// The tests of the tensor cores: D = A·B + C on random fragments. units/tensor.rs has their twin on the CPU, and
// says which bits of the operands are random.
#include "program.cuh"

template <class Word> __device__ inline Word operand(const OperandBits& bits, Random& own, Word common) {
  return own.next<Word>() & Word(bits.own) | common & Word(bits.common) | Word(bits.fixed);
}

// The lanes have the top bits of their exponents in common, so that no product is lost beside a far larger one. In
// even steps B's are the inverse of A's and C is near 1, which aligns all terms. In odd steps they are unrelated.
template <class Word, int A, int B, int C, class Multiply>
__device__ inline void test_products(const Job& job, u32* out, Multiply multiply) {
  run<FIXED>(job, out, STEP {
    const Word for_a = common.next<Word>();
    const Word for_b = number % 2 ? common.next<Word>() : ~for_a;
    const Word for_c = number % 2 ? common.next<Word>() : ~Word(0) >> 2;
    Word a[A], b[B], c[C];
    for (Word& word : a) word = operand(job.factor, own, for_a);
    for (Word& word : b) word = operand(job.factor, own, for_b);
    for (Word& word : c) word = operand(job.addend, own, for_c);
    multiply(a, b, c);
    // The sign of a zero is not specified.
    for (Word word : c) digest.add(word << 1 == 0 ? 0 : word);
  });
}

// A kernel for an instruction whose A, B and C take so many registers of each thread.
#define PRODUCTS(name, Word, A, B, C, ...) \
  PROGRAM(name) { test_products<Word, A, B, C>(job, out, [](Word(&a)[A], Word(&b)[B], Word(&c)[C]) { __VA_ARGS__; }); }

#define MMA_8_ROWS(name, Word, r, instruction)                                                       \
  PRODUCTS(name, Word, 1, 1, 2,                                                                      \
           asm volatile("mma.sync.aligned." instruction " {%0, %1}, {%2}, {%3}, {%0, %1};"           \
                        : "+" r(c[0]), "+" r(c[1]) : r(a[0]), r(b[0])))

#define MMA_16_ROWS(name, Word, r, instruction)                                                                         \
  PRODUCTS(name, Word, 4, 2, 4,                                                                                         \
           asm volatile("mma.sync.aligned." instruction " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
                        : "+" r(c[0]), "+" r(c[1]), "+" r(c[2]), "+" r(c[3])                                            \
                        : r(a[0]), r(a[1]), r(a[2]), r(a[3]), r(b[0]), r(b[1])))

#if __CUDA_ARCH__ < 750
PRODUCTS(mma_m8n8k4_f16, u32, 2, 2, 8,
         asm volatile("mma.sync.aligned.m8n8k4.row.col.f32.f16.f16.f32 {%0, %1, %2, %3, %4, %5, %6, %7}, {%8, %9}, "
                      "{%10, %11}, {%0, %1, %2, %3, %4, %5, %6, %7};"
                      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3]), "+r"(c[4]), "+r"(c[5]), "+r"(c[6]), "+r"(c[7])
                      : "r"(a[0]), "r"(a[1]), "r"(b[0]), "r"(b[1])))
#else
PRODUCTS(mma_m16n8k8_f16, u32, 2, 1, 4,
         asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3]) : "r"(a[0]), "r"(a[1]), "r"(b[0])))
MMA_8_ROWS(mma_m8n8k16_int8, u32, "r", "m8n8k16.row.col.s32.s8.s8.s32")
#endif

#if __CUDA_ARCH__ >= 800
MMA_8_ROWS(mma_m8n8k4_f64, u64, "l", "m8n8k4.row.col.f64.f64.f64.f64")
MMA_16_ROWS(mma_m16n8k8_tf32, u32, "r", "m16n8k8.row.col.f32.tf32.tf32.f32")
MMA_16_ROWS(mma_m16n8k16_bf16, u32, "r", "m16n8k16.row.col.f32.bf16.bf16.f32")
MMA_16_ROWS(mma_m16n8k16_f16, u32, "r", "m16n8k16.row.col.f32.f16.f16.f32")
MMA_16_ROWS(mma_m16n8k32_int8, u32, "r", "m16n8k32.row.col.s32.s8.s8.s32")
#endif

// NVRTC has had this one since 12.4.
#if __CUDA_ARCH__ >= 890 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1204
MMA_16_ROWS(mma_m16n8k32_fp8, u32, "r", "m16n8k32.row.col.f32.e4m3.e4m3.f32")
#endif

#if __CUDA_ARCH__ >= 900
MMA_16_ROWS(mma_m16n8k8_f64, u64, "l", "m16n8k8.row.col.f64.f64.f64.f64")
#endif

#if __CUDA_ARCH__ == 900
// wgmma takes B from shared memory, as two blocks of 8 columns by 16 bytes. Those are the two registers of B in lane
// order, so each warp's 16 rows of the result are what mma gives. Returns the descriptor of B.
__device__ inline u64 share(const u32 (&b)[2]) {
  constexpr u64 BLOCK_BYTES = WARP * sizeof(u32);
  __syncthreads();
  if (warp_in_block() == 0) shared_words[lane()] = b[0], shared_words[WARP + lane()] = b[1];
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();
  return (__cvta_generic_to_shared(shared_words) & 0x3ffff) / 16 | BLOCK_BYTES / 16 << 16 | BLOCK_BYTES / 16 << 32;
}

// `options` add C, and neither negate nor transpose. One statement keeps the compiler from reading D before the wait.
#define WGMMA(name, instruction, options)                                                                     \
  PRODUCTS(name, u32, 4, 2, 4, const u64 descriptor = share(b);                                               \
           asm volatile("wgmma.fence.sync.aligned;\n"                                                         \
                        "wgmma.mma_async.sync.aligned." instruction " {%0, %1, %2, %3}, {%4, %5, %6, %7}, %8, " options ";\n" \
                        "wgmma.commit_group.sync.aligned;\n"                                                  \
                        "wgmma.wait_group.sync.aligned 0;"                                                    \
                        : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])                                      \
                        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(descriptor) : "memory"))

WGMMA(wgmma_tf32, "m64n8k8.f32.tf32.tf32", "1, 1, 1")
WGMMA(wgmma_bf16, "m64n8k16.f32.bf16.bf16", "1, 1, 1, 0")
WGMMA(wgmma_f16, "m64n8k16.f32.f16.f16", "1, 1, 1, 0")
WGMMA(wgmma_fp8, "m64n8k32.f32.e4m3.e4m3", "1, 1, 1")
WGMMA(wgmma_int8, "m64n8k32.s32.s8.s8", "1")
#endif
