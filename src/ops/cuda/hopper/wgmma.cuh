#pragma once

#include <boost/preprocessor/arithmetic/add.hpp>
#include <boost/preprocessor/control/expr_if.hpp>
#include <boost/preprocessor/repetition/enum.hpp>
#include <boost/preprocessor/repetition/repeat.hpp>
#include <boost/preprocessor/stringize.hpp>

#include "ops/cuda/hopper/arguments.hpp"
#include "ops/cuda/hopper/ptx.cuh"
#include "ops/numbers.hpp"

namespace caffeine::ops::hopper {

// Describes a swizzled tile to the tensor cores. Its rows run either along the sum or, for a
// transposed operand, across it; a transposed operand wider than a row goes on `next_tile` bytes
// on. The swizzle follows the address, so an operand may start at any row of a tile.
class Operand {
 public:
  __device__ __forceinline__ explicit Operand(int row_bytes, int next_tile = 16)
      : low_(next_tile / 16 << 16), high_(8 * row_bytes / 16 | swizzle_code(row_bytes) << 30) {}

  // The operand so many bytes on; a new one is at address 0. In a cluster, an address spills into
  // `next_tile`, which only wide transposed operands use.
  __device__ __forceinline__ Operand operator+(uint32_t bytes) const {
    Operand moved = *this;
    moved.low_ += bytes / 16;
    return moved;
  }
  __device__ __forceinline__ uint32_t row_bytes() const { return 2 * (high_ & 0xFFFF); }
  __device__ __forceinline__ uint64_t descriptor() const {
    uint64_t both;
    asm("mov.b64 %0, {%1, %2};" : "=l"(both) : "r"(low_), "r"(high_));
    return both;
  }

 private:
  __device__ __forceinline__ static uint32_t swizzle_code(int row_bytes) {
    return row_bytes == 128 ? 1 : row_bytes == 64 ? 2 : 3;
  }

  uint32_t low_;
  uint32_t high_;
};

// A warpgroup's 64 x N sums. Warp w has rows 16w to 16w + 15, and in it lane l has at [4j + 2i + k]
// the row l / 4 + 8i and the column 8j + 2 (l % 4) + k.
template <int N>
using Accumulators = float[N / 2];

#define CAFFEINE_WGMMA_NAME(z, i, unused) BOOST_PP_EXPR_IF(i, ",") "%" #i
#define CAFFEINE_WGMMA_SUM(z, i, unused) "+f"(sums[i])
// The name of input i, which comes after the sums.
#define CAFFEINE_WGMMA_INPUT(count, i) "%" BOOST_PP_STRINGIZE(BOOST_PP_ADD(count, i))
#define CAFFEINE_WGMMA_PAIR(count, i, j) \
  CAFFEINE_WGMMA_INPUT(count, i) ", " CAFFEINE_WGMMA_INPUT(count, j)
// clang-format off
#define CAFFEINE_WGMMA_ASM(n, count, types, operands, transposes, ...)                          \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n types                                     \
               " {" BOOST_PP_REPEAT(count, CAFFEINE_WGMMA_NAME, ) "}, "                         \
               operands ", 1, 1, 1" transposes ";"                                              \
               : BOOST_PP_ENUM(count, CAFFEINE_WGMMA_SUM, ) : __VA_ARGS__)
#define CAFFEINE_WGMMA_16_BITS(n, count, type)                                                  \
  CAFFEINE_WGMMA_ASM(n, count, "k16.f32." type "." type, CAFFEINE_WGMMA_PAIR(count, 0, 1),      \
                     ", " CAFFEINE_WGMMA_PAIR(count, 2, 3),                                     \
                     "l"(a), "l"(b), "n"(int{kTransposeA}), "n"(int{kTransposeB}))
#define CAFFEINE_WGMMA(n, count)                                                                \
  template <class T, bool kTransposeA, bool kTransposeB>                                        \
  __device__ __forceinline__ void multiply_add(float (&sums)[count], uint64_t a, uint64_t b) {  \
    if constexpr (std::is_same_v<T, Bf16>) {                                                    \
      CAFFEINE_WGMMA_16_BITS(n, count, "bf16");                                                 \
    } else if constexpr (std::is_same_v<T, F16>) {                                              \
      CAFFEINE_WGMMA_16_BITS(n, count, "f16");                                                  \
    } else {                                                                                    \
      static_assert(!kTransposeA && !kTransposeB, "only 16-bit operands can be transposed");    \
      CAFFEINE_WGMMA_ASM(n, count, "k8.f32.tf32.tf32", CAFFEINE_WGMMA_PAIR(count, 0, 1), "",    \
                         "l"(a), "l"(b));                                                       \
    }                                                                                           \
  }                                                                                             \
  __device__ __forceinline__ void multiply_add(float (&sums)[count], const uint2 (&a)[2],       \
                                               uint64_t b) {                                    \
    CAFFEINE_WGMMA_ASM(n, count, "k8.f32.tf32.tf32",                                            \
                       "{" CAFFEINE_WGMMA_PAIR(count, 0, 1) ", "                                \
                       CAFFEINE_WGMMA_PAIR(count, 2, 3) "}, " CAFFEINE_WGMMA_INPUT(count, 4),   \
                       "", "r"(a[0].x), "r"(a[0].y), "r"(a[1].x), "r"(a[1].y), "l"(b));         \
  }
// clang-format on

// multiply_add starts sums += a * b, over one slice of the sum. In tf32, `a` may be in registers:
// a[i] holds the lane's two rows at column l % 4 + 4i.
CAFFEINE_WGMMA(32, 16)
CAFFEINE_WGMMA(48, 24)
CAFFEINE_WGMMA(64, 32)
CAFFEINE_WGMMA(80, 40)
CAFFEINE_WGMMA(96, 48)
CAFFEINE_WGMMA(104, 52)
CAFFEINE_WGMMA(112, 56)
CAFFEINE_WGMMA(128, 64)
CAFFEINE_WGMMA(160, 80)
CAFFEINE_WGMMA(192, 96)

__device__ __forceinline__ void begin_products() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

// Ends a batch of products, and waits until no more than so many batches are in flight.
template <int kInFlight>
__device__ __forceinline__ void end_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kInFlight) : "memory");
}

// Starts the products of some slices, which lie so many bytes apart, and waits for earlier ones.
template <class T, bool kTransposeA, bool kTransposeB, int kSlices, int kCount>
__device__ __forceinline__ void multiply_slices(float (&sums)[kCount], Operand a, int a_step,
                                                Operand b, int b_step) {
  // One instruction's sums must fit in the registers that the kernel starts with.
  constexpr int kParts = kCount > 96 ? 2 : 1;
  static_assert(kParts == 1 || !kTransposeB);
  auto& parts = reinterpret_cast<float(&)[kParts][kCount / kParts]>(sums);
  begin_products();
#pragma unroll
  for (int i = 0; i < kSlices; ++i) {
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      multiply_add<T, kTransposeA, kTransposeB>(
          parts[part], (a + i * a_step).descriptor(),
          (b + part * kCount * b.row_bytes() + i * b_step).descriptor());
    }
  }
  end_products<1>();
}

// Keeps the compiler from moving the uses of the sums across this point.
template <int kCount>
__device__ __forceinline__ void pin(float (&sums)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+f"(sums[i])::"memory");
}

template <int kCount>
__device__ __forceinline__ void clear(float (&sums)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) sums[i] = 0;
  pin(sums);
}

template <int kCount>
__device__ __forceinline__ void finish_products(float (&sums)[kCount]) {
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
  pin(sums);
}

}  // namespace caffeine::ops::hopper
