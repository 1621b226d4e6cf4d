#pragma once

#include "ops/cuda/tiles/layout.hpp"
#include "ops/cuda/tiles/ptx.cuh"

namespace caffeine::ops::tiles {

// Adds up each of the values over the threads with the same threadIdx.x % lanes, in a fixed order,
// and calls take(lane, index, total) once for each. The whole block must call this.
template <int kCount, class Take>
__device__ __forceinline__ void sum_over_block(const Vec<float, kCount>& values, int lanes,
                                               int scratch, Take take) {
  constexpr int kPlanes = ceil_div(kCount, 4);  // each is [slot][lane][4]
  const int threads = blockDim.x;
  const int plane = block_sum_plane(threads);
  float* const planes = shared_at<float>(scratch);
  __syncthreads();
#pragma unroll
  for (int p = 0; p < kPlanes; ++p) {
    Vec<float, 4> four;
    for (int i = 0; i < 4; ++i) four[i] = 4 * p + i < kCount ? values[4 * p + i] : 0;
    store(planes + p * plane + 4 * threadIdx.x, four);
  }
  __syncthreads();

  const int line = 4 * lanes;
  const int totals = kPlanes * line;
  const auto column = [&](int total) { return planes + total / line * plane + total % line; };
  const auto sum = [&](const float* from, int first_slot, int step, int slots) {
    float result = 0;
#pragma unroll 4
    for (int slot = first_slot; slot < slots; slot += step) result += from[slot * line];
    return result;
  };
  int slots = threads / lanes;
  if (const int sharers = threads / totals; sharers > 1) {
    const int sharer = threadIdx.x / totals;
    float* own = column(threadIdx.x % totals);
    if (sharer < sharers) own[sharer * line] = sum(own, sharer, sharers, slots);
    slots = sharers;
    __syncthreads();
  }
  for (int total = threadIdx.x; total < totals; total += threads) {
    const int index = total / line * 4 + total % 4;
    if (index < kCount) take(total % line / 4, index, sum(column(total), 0, 1, slots));
  }
}

}  // namespace caffeine::ops::tiles
