#pragma once

#include "ops/numbers.hpp"

// The instructions of sm_80 that C++ cannot say. Places in shared memory are offsets in bytes from
// the start of the block's dynamic part.
namespace caffeine::ops::tiles {

template <class T>
__device__ __forceinline__ T* shared_at(int offset) {
  extern __shared__ __align__(128) char shared_memory[];
  return reinterpret_cast<T*>(shared_memory + offset);
}

__device__ __forceinline__ uint32_t shared_address(int offset) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(shared_at<char>(0))) + offset;
}

// Starts to copy 16 or 8 bytes, or to write zeros without reading. Unlike an `if`, `wanted` never
// becomes a branch, which would keep the work for neighbouring copies from overlapping.
template <int kBytes>
__device__ __forceinline__ void copy_async(int to, const void* from, bool read, bool wanted) {
#define CAFFEINE_COPY(caching)                                                             \
  asm volatile("{ .reg .pred wanted; setp.ne.b32 wanted, %4, 0; @wanted cp.async." caching \
               ".shared.global [%0], [%1], %2, %3; }" ::"r"(shared_address(to)),           \
               "l"(from), "n"(kBytes), "r"(read ? kBytes : 0), "r"(static_cast<int>(wanted)))
  if constexpr (kBytes == 16) {
    CAFFEINE_COPY("cg");
  } else {
    CAFFEINE_COPY("ca");
  }
#undef CAFFEINE_COPY
}

__device__ __forceinline__ void commit_copies() { asm volatile("cp.async.commit_group;"); }

template <int kGroupsLeft>
__device__ __forceinline__ void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kGroupsLeft) : "memory");
}

__device__ __forceinline__ void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// Four matrices of eight 16-byte lines; each lane names one line.
template <bool kTransposed>
__device__ __forceinline__ void load_matrices(uint32_t (&to)[4], int line) {
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(line)));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(line)));
  }
}

// The tensor cores would truncate.
__device__ __forceinline__ uint32_t round_to_tf32(uint32_t bits) {
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
  return bits;
}

__device__ __forceinline__ float max_keeping_nan(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

// A warp's 16x8 product over 32 bytes of depth; in tf32 for float.
template <class T>
__device__ __forceinline__ void multiply_add(float (&c)[4], const uint32_t (&a)[4], uint32_t b0,
                                             uint32_t b1) {
#define CAFFEINE_MMA(shape, type)                                                     \
  asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type                \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                       \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (std::is_same_v<T, Bf16>) {
    CAFFEINE_MMA("m16n8k16", "bf16");
  } else if constexpr (std::is_same_v<T, F16>) {
    CAFFEINE_MMA("m16n8k16", "f16");
  } else {
    CAFFEINE_MMA("m16n8k8", "tf32");
  }
#undef CAFFEINE_MMA
}

}  // namespace caffeine::ops::tiles
