#pragma once

#include "ops/cuda/hopper/ptx.cuh"
#include "ops/numbers.hpp"

namespace caffeine::ops::hopper {

// The sink's element-wise work on 32 bits of values.
template <class T>
struct Word {
  using Pair = std::conditional_t<std::is_same_v<T, Bf16>, __nv_bfloat162, __half2>;

  __device__ __forceinline__ static Pair pair(uint32_t word) {
    return reinterpret_cast<const Pair&>(word);
  }
  __device__ __forceinline__ static uint32_t bits(Pair pair) {
    return reinterpret_cast<const uint32_t&>(pair);
  }
  __device__ __forceinline__ static uint32_t add(uint32_t a, uint32_t b) {
    return bits(__hadd2(pair(a), pair(b)));
  }
  __device__ __forceinline__ static uint32_t relu(uint32_t a) {
    return bits(__hmax2_nan(pair(a), pair(0)));
  }
  __device__ __forceinline__ static uint32_t positive(uint32_t a) {
    return __hgt2_mask(pair(a), pair(0));
  }
  // The product moves four bits to the tops of four bytes, and prmt spreads two of those.
  __device__ __forceinline__ static uint32_t open(uint32_t mask, int word) {
    uint32_t result;
    asm("prmt.b32 %0, %1, 0, %2;"
        : "=r"(result)
        : "r"((mask >> word / 2 * 4 & 0xF) * 0x10204080), "r"(word % 2 == 0 ? 0x9988 : 0xBBAA));
    return result;
  }
  // The mask of a pack's positive values.
  __device__ __forceinline__ static uint32_t signs(const uint4& pack) {
    uint32_t both = 0;
    for (int i = 0; i < 4; ++i) both |= positive((&pack.x)[i]) & 0x20001 << 2 * i;
    return both | both >> 16;
  }
  __device__ __forceinline__ static Vec<float, 8> values(const uint4& pack) {
    if constexpr (std::is_same_v<T, Bf16>) {  // one instruction a value, where the cast takes two
      Vec<float, 8> values;
      for (int i = 0; i < 8; ++i) {
        const uint32_t word = (&pack.x)[i / 2];
        values[i] = __uint_as_float(i % 2 == 0 ? word << 16 : word & 0xFFFF0000);
      }
      return values;
    } else {
      return widen(reinterpret_cast<const Pack<T, 8>&>(pack));
    }
  }
};

// Two lanes share each byte of a mask.
template <>
struct Word<float> {
  __device__ __forceinline__ static uint32_t add(uint32_t a, uint32_t b) {
    return __float_as_uint(__uint_as_float(a) + __uint_as_float(b));
  }
  __device__ __forceinline__ static uint32_t relu(uint32_t a) {
    return __uint_as_float(a) < 0 ? 0 : a;
  }
  __device__ __forceinline__ static uint32_t positive(uint32_t a) {
    return __uint_as_float(a) > 0 ? ~0u : 0;
  }
  __device__ __forceinline__ static uint32_t open(uint32_t mask, int word) {
    return 0 - (mask >> (lane_index() % 2 * 4 + word) & 1);
  }
  __device__ __forceinline__ static uint32_t signs(const uint4& pack) {
    uint32_t own = 0;
    for (int i = 0; i < 4; ++i) own |= positive((&pack.x)[i]) & 1 << i;
    own <<= lane_index() % 2 * 4;
    return own | __shfl_xor_sync(kAllLanes, own, 1);
  }
  __device__ __forceinline__ static Vec<float, 4> values(const uint4& pack) {
    return std::bit_cast<Vec<float, 4>>(pack);
  }
};

}  // namespace caffeine::ops::hopper
