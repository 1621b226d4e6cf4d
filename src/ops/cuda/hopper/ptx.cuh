#pragma once

#include <cuda.h>

#include <cstdint>

// Hopper's barriers and copy engine. Shared memory is addressed by 32-bit numbers.
namespace caffeine::ops::hopper {

inline constexpr int kWarp = 32;
inline constexpr int kWarpgroup = 128;
inline constexpr unsigned kAllLanes = 0xFFFFFFFF;

// Swizzled tiles repeat every 1024 bytes.
extern __shared__ __align__(1024) char shared_memory[];

__device__ __forceinline__ uint32_t shared_address(int offset) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(shared_memory)) + offset;
}

__device__ __forceinline__ int lane_index() { return threadIdx.x % kWarp; }

// The shuffle tells the compiler that what follows from it fits in uniform registers.
__device__ __forceinline__ int warp_index() {
  return __shfl_sync(kAllLanes, threadIdx.x / kWarp, 0);
}

// True in one lane of a converged warp.
__device__ __forceinline__ bool elected() {
  uint32_t chosen;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xFFFFFFFF; selp.u32 %0, 1, 0, p; }"
               : "=r"(chosen));
  return chosen != 0;
}

__device__ __forceinline__ void init_barrier(uint32_t barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals));
}

// Orders a thread's stores to shared memory before what the copy engine and the tensor cores do
// next.
__device__ __forceinline__ void publish_stores() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Makes new barriers known to the block and to the copy engine.
__device__ __forceinline__ void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  publish_stores();
  __syncthreads();
}

__device__ __forceinline__ void sync_cluster() {
  __syncwarp();
  asm volatile("barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;" ::
                   : "memory");
}

// The same place in the shared memory of another block of the cluster.
__device__ __forceinline__ uint32_t in_block(uint32_t address, int rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

// Stores to another block, whose barrier counts the bytes.
__device__ __forceinline__ void send(uint32_t to, uint32_t barrier, float4 values) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%2, %3, %4, %5}, "
      "[%1];" ::"r"(to),
      "r"(barrier), "f"(values.x), "f"(values.y), "f"(values.z), "f"(values.w)
      : "memory");
}

// Like the other functions that end in _if, it spares the warp a branch.
__device__ __forceinline__ void arrive_if(bool wanted, uint32_t barrier) {
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %0, 0; @p mbarrier.arrive.shared::cta.b64 _, [%1]; }" ::"r"(
          int{wanted}),
      "r"(barrier)
      : "memory");
}

// One arrival for the warp, after all that its lanes have done.
__device__ __forceinline__ void arrive_warp(uint32_t barrier) {
  __syncwarp();
  arrive_if(lane_index() == 0, barrier);
}

__device__ __forceinline__ void arrive_expecting(uint32_t barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

__device__ __forceinline__ void wait_for_phase(uint32_t barrier, uint32_t parity) {
  asm volatile(
      "{ .reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1;"
      "  @!p bra again; }" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

// Barriers among some of a block's threads; number 0 is __syncthreads().
__device__ __forceinline__ void sync_named(int number, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(number), "r"(threads) : "memory");
}

__device__ __forceinline__ void arrive_named(int number, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(number), "r"(threads) : "memory");
}

// For a thread that need not await_inputs(). The next launch starts once all threads have allowed
// it.
__device__ __forceinline__ void allow_next_launch() {
  asm volatile("griddepcontrol.launch_dependents;");
}

__device__ __forceinline__ void prefetch_map(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

__device__ __forceinline__ void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// Starts the copy of a box, whose bytes the barrier counts. Coordinates are innermost first.
__device__ __forceinline__ void copy_box(uint32_t to, uint32_t barrier, const CUtensorMap& map,
                                         int4 corner) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5, %6}], [%2];" ::"r"(to),
      "l"(&map), "r"(barrier), "r"(corner.x), "r"(corner.y), "r"(corner.z), "r"(corner.w)
      : "memory");
}

// As copy_box, for a run of pixels that wraps around rows and items, each moved by an offset.
__device__ __forceinline__ void copy_run(uint32_t to, uint32_t barrier, const CUtensorMap& map,
                                         int4 start, uint16_t right, uint16_t down) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(to),
      "l"(&map), "r"(barrier), "r"(start.x), "r"(start.y), "r"(start.z), "r"(start.w), "h"(right),
      "h"(down)
      : "memory");
}

// Stores four 8x8 matrices of 16-bit values transposed. Lane 8m + i names row i of matrix m.
__device__ __forceinline__ void store_transposed(uint32_t row, uint4 matrices) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row),
               "r"(matrices.x), "r"(matrices.y), "r"(matrices.z), "r"(matrices.w)
               : "memory");
}

__device__ __forceinline__ void store_shared(uint32_t address, float value) {
  asm volatile("st.shared.f32 [%0], %1;" ::"r"(address), "f"(value) : "memory");
}

__device__ __forceinline__ void store_if(bool wanted, float* address, float2 pair) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.v2.f32 [%1], {%2, %3}; }" ::"r"(
                   int{wanted}),
               "l"(address), "f"(pair.x), "f"(pair.y)
               : "memory");
}

__device__ __forceinline__ void store_if(bool wanted, uint8_t* address, uint32_t byte) {
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.u8 [%1], %2; }" ::"r"(int{wanted}),
      "l"(address), "r"(byte)
      : "memory");
}

__device__ __forceinline__ void store_if(bool wanted, uint4* address, uint4 pack) {
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.v4.u32 [%1], {%2, %3, %4, %5}; }" ::"r"(
          int{wanted}),
      "l"(address), "r"(pack.x), "r"(pack.y), "r"(pack.z), "r"(pack.w)
      : "memory");
}

__device__ __forceinline__ void store_shared(uint32_t address, uint4 pack) {
  asm volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};" ::"r"(address), "r"(pack.x), "r"(pack.y),
               "r"(pack.z), "r"(pack.w)
               : "memory");
}

__device__ __forceinline__ uint2 load_shared_pair(uint32_t address) {
  uint2 pair;
  asm volatile("ld.shared.v2.u32 {%0, %1}, [%2];"
               : "=r"(pair.x), "=r"(pair.y)
               : "r"(address)
               : "memory");
  return pair;
}

__device__ __forceinline__ uint4 load_shared(uint32_t address) {
  uint4 pack;
  asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(pack.x), "=r"(pack.y), "=r"(pack.z), "=r"(pack.w)
               : "r"(address)
               : "memory");
  return pack;
}

}  // namespace caffeine::ops::hopper
