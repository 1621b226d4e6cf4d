#pragma once

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

#include <bit>
#include <cstring>
#include <type_traits>

#include "core/portable.hpp"

namespace caffeine::ops {

#ifdef __CUDACC__
using Bf16 = __nv_bfloat16;
using F16 = __half;
#else
struct Bf16 {
  uint16_t bits;

  Bf16() = default;
  // Rounds to the nearest, ties to even.
  CAFFEINE_HD explicit Bf16(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    const bool is_nan = (wide & 0x7FFFFFFF) > 0x7F800000;
    bits = is_nan ? 0x7FC0 : static_cast<uint16_t>((wide + 0x7FFF + ((wide >> 16) & 1)) >> 16);
  }
  CAFFEINE_HD explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};
#endif

// The type in which values stored as T are computed.
template <class T>
using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;

// V neighbouring channels, in registers.
template <class R, int V>
struct Vec {
  R lanes[V];

  CAFFEINE_HD R& operator[](int lane) { return lanes[lane]; }
  CAFFEINE_HD const R& operator[](int lane) const { return lanes[lane]; }
  CAFFEINE_HD static Vec all(R value) {
    Vec result;
    for (int i = 0; i < V; ++i) result[i] = value;
    return result;
  }
};

// Applies a function of numbers to each lane.
template <class F, class R, int V, class... Others>
CAFFEINE_HD Vec<R, V> map(F function, const Vec<R, V>& first, const Others&... others) {
  Vec<R, V> result;
  for (int i = 0; i < V; ++i) result[i] = function(first[i], others[i]...);
  return result;
}

#define CAFFEINE_VEC_OPERATOR(op)                                                    \
  template <class R, int V>                                                          \
  CAFFEINE_HD Vec<R, V> operator op(Vec<R, V> a, const Vec<R, V>& b) {               \
    for (int i = 0; i < V; ++i) a[i] = a[i] op b[i];                                 \
    return a;                                                                        \
  }                                                                                  \
  template <class R, int V>                                                          \
  CAFFEINE_HD Vec<R, V> operator op(const Vec<R, V>& a, std::type_identity_t<R> b) { \
    return a op Vec<R, V>::all(b);                                                   \
  }
CAFFEINE_VEC_OPERATOR(+)
CAFFEINE_VEC_OPERATOR(-)
CAFFEINE_VEC_OPERATOR(*)
#undef CAFFEINE_VEC_OPERATOR

// V values as they lie in memory. A GPU moves them in 16-byte accesses.
template <class T, int V>
struct alignas(sizeof(T) * V < 16 ? sizeof(T) * V : 16) Pack {
  T values[V];
};

template <int V, class T>
CAFFEINE_HD Vec<Real<T>, V> widen(const Pack<T, V>& pack) {
  Vec<Real<T>, V> result;
  for (int i = 0; i < V; ++i) result[i] = static_cast<Real<T>>(pack.values[i]);
  return result;
}

template <class T, int V>
CAFFEINE_HD Pack<T, V> narrow(const Vec<Real<T>, V>& values) {
  Pack<T, V> pack;
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(T) == 2 && V % 2 == 0) {  // one instruction converts two
    for (int i = 0; i < V; i += 2) {
      if constexpr (std::is_same_v<T, Bf16>) {
        reinterpret_cast<__nv_bfloat162&>(pack.values[i]) =
            __floats2bfloat162_rn(values[i], values[i + 1]);
      } else {
        reinterpret_cast<__half2&>(pack.values[i]) = __floats2half2_rn(values[i], values[i + 1]);
      }
    }
  } else
#endif
  {
    for (int i = 0; i < V; ++i) pack.values[i] = static_cast<T>(values[i]);
  }
  return pack;
}

// Copies a Pack. nvcc would split the copy of a struct of 16-bit floats into one access for each.
template <class P>
CAFFEINE_HD void copy_pack(void* to, const void* from) {
#ifdef __CUDA_ARCH__
  using Word = std::conditional_t<
      sizeof(P) % 16 == 0, uint4,
      std::conditional_t<sizeof(P) == 8, uint2, std::conditional_t<sizeof(P) == 4, uint32_t, P>>>;
  for (unsigned i = 0; i < sizeof(P) / sizeof(Word); ++i) {
    static_cast<Word*>(to)[i] = static_cast<const Word*>(from)[i];
  }
#else
  std::memcpy(to, from, sizeof(P));
#endif
}

template <int V, class T>
CAFFEINE_HD Pack<T, V> load_pack(const T* address) {
  Pack<T, V> pack;
  copy_pack<Pack<T, V>>(&pack, address);
  return pack;
}

template <class T, int V>
CAFFEINE_HD void store_pack(T* address, const Pack<T, V>& pack) {
  copy_pack<Pack<T, V>>(address, &pack);
}

// The address must be aligned as a Pack.
template <int V, class T>
CAFFEINE_HD Vec<Real<T>, V> load(const T* address) {
  return widen(load_pack<V>(address));
}

template <class T, int V>
CAFFEINE_HD void store(T* address, const Vec<Real<T>, V>& values) {
  store_pack(address, narrow<T>(values));
}

}  // namespace caffeine::ops
