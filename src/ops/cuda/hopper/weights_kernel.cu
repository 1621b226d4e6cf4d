// The weights pass in 16 bits. The tensor cores read y and x transposed, as they lie.
#include "ops/cuda/hopper/arguments.hpp"
#include "ops/cuda/launch.cuh"
#include "ops/numbers.hpp"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#include "ops/cuda/hopper/weights_tile.cuh"
#include "ops/cuda/hopper/wgmma.cuh"
#endif

namespace caffeine::ops::hopper {
namespace {

// Two more warps load.
constexpr int threads_for(int warpgroups) { return warpgroups * 128 + 64; }

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
template <int N>
__device__ __forceinline__ void store_partials(const WeightsArgs& args, const WeightsTile& tile,
                                               int block, int panel, const Accumulators<N>& sums) {
  const int output = block * kBlockChannels + threadIdx.x / kWarp % 4 * 16 + lane_index() / 4;
  float* const rows[] = {tile.partials(args, output), tile.partials(args, output + 8)};
  int tap = panel % args.taps, chunk = panel / args.taps * args.chunk_channels, offset = 0;
#pragma unroll
  for (int j = 0; j < N / 8; ++j) {
    const int column = tap * args.group_inputs + chunk + offset + lane_index() % 4 * 2;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      store_if(
          chunk + offset < args.group_inputs && tile.output + output + 8 * i < args.group_outputs,
          rows[i] + column, {sums[4 * j + 2 * i], sums[4 * j + 2 * i + 1]});
    }
    offset = (offset + 8) & (args.chunk_channels - 1);
    tap += offset == 0;
    chunk += tap == args.taps ? args.chunk_channels : 0;
    tap = tap == args.taps ? 0 : tap;
  }
}

// With a halo, a strip is a line of taps, and its next panel is the same tile a few places on.
template <class T, int N>
__device__ __forceinline__ void sum_strip(const WeightsArgs& args, const WeightsTile& tile,
                                          int warpgroup) {
  constexpr int kSlicePlaces = kSliceBytes / sizeof(T);
  constexpr int kSlices = 4;
  const int block = warpgroup / args.strips;
  const int panel = warpgroup % args.strips * N / args.chunk_channels;
  const int next_panel = args.shifts > 1 ? args.taps_w.step * args.row_bytes : args.x_tile_bytes;
  const Operand left = Operand(kWidestRow) + block * args.stage_places * kWidestRow;
  const Operand right = Operand(args.row_bytes, next_panel) +
                        (args.y_bytes + panel / args.shifts * args.x_tile_bytes);
  Accumulators<N> sums;
  clear(sums);
  Ring ring(args.ring);
  HeldStage held;
  for (int step = blockIdx.y; step < args.steps; step += gridDim.y) {
    ring.wait_full();
#pragma unroll 1
    for (int place = 0; place < args.stage_places; place += kSlices * kSlicePlaces) {
      multiply_slices<T, true, true, kSlices>(
          sums, left + (ring.tile() + place * kWidestRow), kSlicePlaces * kWidestRow,
          right + (ring.tile() + place * args.row_bytes), kSlicePlaces * args.row_bytes);
      held.release();
    }
    held.take(ring);
  }
  finish_products(sums);
  store_partials<N>(args, tile, block, tile.panel + panel, sums);
}
#endif

template <class T, int N>
__global__ void __launch_bounds__(threads_for(most_warpgroups(N)), 1)
    sum_products(const __grid_constant__ WeightsArgs args) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  const int warp = warp_index();
  const int multiplying = blockDim.x / kWarp - kLoaders;
  prepare_loads(args, multiplying);
  publish_barriers();
  const WeightsTile tile(args);
  await_inputs();
  if (warp < multiplying) {
    sum_strip<T, N>(args, tile, warp * kWarp / kWarpgroup);
  } else {
    load_stages(args, tile, warp - multiplying);
  }
#endif
}

template <size_t kIndex = 0>
auto kernel_for(DType type, int columns) -> void (*)(WeightsArgs) {
  constexpr int N = kStripColumns[kIndex];
  if constexpr (kIndex + 1 < kStripColumns.size()) {
    if (columns != N) return kernel_for<kIndex + 1>(type, columns);
  }
  return type == DType::bf16 ? sum_products<Bf16, N> : sum_products<F16, N>;
}

}  // namespace

void launch_weights(const Stream& stream, DType type, const WeightsArgs& args, int tiles,
                    int splits) {
  const int warpgroups = args.tile_outputs / kBlockChannels * args.strips;
  launch_kernel(stream, kernel_for(type, args.strip_columns),
                {dim3(tiles, splits), dim3(threads_for(warpgroups)), kSharedBytes}, args);
}

}  // namespace caffeine::ops::hopper
