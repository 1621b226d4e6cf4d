#pragma once

#include <algorithm>

#include "ops/cuda/launch.cuh"
#include "ops/kernels/views.hpp"

// The loops that kernels/backend.hpp describes, as CUDA grids.
namespace caffeine::ops {

#define CAFFEINE_KERNEL __device__
using Backend = OnGpu;

inline namespace cuda_backend {

// Neighbouring threads that share a row or a block.
struct Team {
  static constexpr int kWidest = 32;
  static constexpr int kBlock = 256;

  int lane;
  int width;

  __device__ Team(int lane, int width) : lane(lane), width(width) {}
  // For a power of two up to kWidest; every member gets the result.
  template <class R, class Combine>
  __device__ R reduce(R value, Combine combine) const {
    const unsigned members = (0xFFFFFFFFU >> (32 - width)) << (threadIdx.x % 32 - lane);
    for (int distance = width / 2; distance > 0; distance /= 2) {
      value = combine(value, __shfl_xor_sync(members, value, distance));
    }
    return value;
  }
};

// A block is `tile` packs of channels by as many rows of pixels as fit; the blocks of a tile stride
// over the pixels together.
template <int V, class R, int K, class Body>
__global__ void __launch_bounds__(Team::kBlock, 2)
    sweep_kernel(Extent extent, int tile, const __grid_constant__ Totals<R, K> totals,
                 const __grid_constant__ Body body) {
  const int rows = Team::kBlock / tile;
  const int row = threadIdx.x / tile;
  const int pack = blockIdx.x * tile + threadIdx.x % tile;
  const int first = blockIdx.y * rows + row;
  const int step = gridDim.y * rows;
  const bool active = row < rows && pack < extent.packs && first < extent.pixels;
  const int count = (extent.pixels - 1 - first) / step + 1;
  const Pixels pixels{{extent.backwards ? extent.pixels - 1 - first : first,
                       extent.backwards ? -step : step, count},
                      first == 0};
  await_inputs();
  if constexpr (K == 0) {
    if (active) body(pack * V, pixels);
  } else {
    std::array<Vec<R, V>, K> part{};
    if (active) part = body(pack * V, pixels);
    if (!totals.wanted()) return;

    __shared__ Pack<R, V> parts[K][Team::kBlock];
    for (int k = 0; k < K; ++k) store(parts[k][threadIdx.x].values, part[k]);
    __syncthreads();
    const int lanes = tile * V;
    for (int job = threadIdx.x; job < K * lanes; job += Team::kBlock) {
      const int k = job / lanes;
      const int c = blockIdx.x * lanes + job % lanes;
      if (totals.rows[k] == nullptr || c >= extent.packs * V) continue;
      const R* column = reinterpret_cast<const R*>(parts[k]) + job % lanes;
      R sum = 0;
      for (int r = 0; r < rows; ++r) sum += column[r * lanes];
      if (totals.block_strides[k] == 0) {
        atomicAdd(totals.rows[k] + c, sum);
      } else {
        totals.rows[k][(blockIdx.y + 1) * totals.block_strides[k] + c] = sum;
      }
    }
  }
}

template <class R, int K>
__global__ void add_in_order(const __grid_constant__ Totals<R, K> totals, int lanes, int blocks) {
  await_inputs();
  const int c = blockIdx.x * blockDim.x + threadIdx.x;
  R* total = totals.rows[blockIdx.y];
  if (total == nullptr || c >= lanes) return;
  R sum = total[c];
  for (int block = 1; block <= blocks; ++block)
    sum += total[block * totals.block_strides[blockIdx.y] + c];
  total[c] = sum;
}

template <class Body>
__global__ void __launch_bounds__(Team::kBlock) block_kernel(const __grid_constant__ Body body) {
  await_inputs();
  body(blockIdx.x, Team(threadIdx.x, Team::kBlock));
}

template <class Body>
__global__ void once_kernel(const __grid_constant__ Body body) {
  await_inputs();
  body();
}

}  // namespace cuda_backend

template <int V, class R, int K, class Body>
void sweep(OnGpu on, Extent extent, const Totals<R, K>& totals, const Body& body) {
  // 256 bytes of a 16-bit row: enough for DRAM, while few blocks add to each channel's sums.
  const int widest = !extent.channels_adjacent ? 1 : V > 1 ? 16 : Team::kWidest;
  const auto tiles = static_cast<unsigned>(ceil_div(extent.packs, widest));
  const auto tile = static_cast<int>(ceil_div(extent.packs, tiles));
  const auto kernel = sweep_kernel<V, R, K, Body>;
  const int resident =
      resident_blocks(on.stream, reinterpret_cast<const void*>(kernel), Team::kBlock);
  const bool ordered = std::ranges::any_of(totals.block_strides, [](int64_t s) { return s != 0; });
  const int64_t most = std::min<int64_t>(std::max<int64_t>(resident / tiles, 1),
                                         ordered ? kMostOrderedBlocks : INT32_MAX);
  // The fewest blocks that need no more rounds than the most would.
  const int64_t units = ceil_div(extent.pixels, Team::kBlock / tile);
  const auto blocks = static_cast<unsigned>(ceil_div(units, ceil_div(units, most)));
  launch_kernel(on.stream, kernel, {{tiles, blocks}, Team::kBlock}, extent, tile, totals, body);
  if constexpr (K > 0) {
    if (!ordered) return;
    const int lanes = extent.packs * V;
    launch_kernel(on.stream, add_in_order<R, K>,
                  {{static_cast<unsigned>(ceil_div(lanes, 32)), K}, 32}, totals, lanes, blocks);
  }
}

template <class Body>
void for_each_block(OnGpu on, int64_t blocks, const Body& body) {
  launch_kernel(on.stream, block_kernel<Body>, {static_cast<unsigned>(blocks), Team::kBlock}, body);
}

template <class Body>
void run_once(OnGpu on, const Body& body) {
  launch_kernel(on.stream, once_kernel<Body>, {1, 1}, body);
}

}  // namespace caffeine::ops
