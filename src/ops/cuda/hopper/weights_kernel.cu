#include "ops/cuda/hopper/arguments.hpp"
#include "ops/cuda/launch.cuh"
#include "ops/numbers.hpp"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#include "ops/cuda/hopper/ring.cuh"
#include "ops/cuda/hopper/wgmma.cuh"
#endif

// The weights pass. A block sums one tile of the gradient over its share of the places. A stage
// holds those places' y for each block of outputs, then their x for each load.
namespace caffeine::ops::hopper {
namespace {

constexpr int threads_for(int warpgroups) { return warpgroups * 128 + 32; }

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
struct Tile {
  int group;
  int output;  // the first, within the group
  int panel;   // the first
  int first_step, end_step;

  __device__ __forceinline__ explicit Tile(const WeightsArgs& args) {
    const int row = blockIdx.x / args.column_tiles;
    group = row / args.group_tiles;
    output = row % args.group_tiles * args.blocks * kBlockChannels;
    panel = blockIdx.x % args.column_tiles * args.strips * args.strip_panels;
    first_step = int64_t{args.steps} * blockIdx.y / gridDim.y;
    end_step = int64_t{args.steps} * (blockIdx.y + 1) / gridDim.y;
  }
};

__device__ __forceinline__ void load_stages(const WeightsArgs& args, const Tile& tile) {
  const int y_bytes = args.stage_places * kWidestRow;
  const int load_panels = args.halo ? args.strip_panels : 1;
  const int x_loads = min(args.strips * args.strip_panels, args.panels - tile.panel) / load_panels;
  const int taps = args.taps_h.count * args.taps_w.count;
  const int first_tap = tile.panel % taps;
  const int first_r = first_tap / args.taps_w.count, first_s = first_tap % args.taps_w.count;
  const int first_channel = tile.group * args.group_inputs + tile.panel / taps * args.row_bytes / 2;
  Ring ring(args.ring);
  for (int step = tile.first_step; step < tile.end_step; ++step, ring.advance()) {
    const Run x(args.x, step * args.stage_places), y(args.y, step * args.stage_places);
    ring.wait_empty();
    arrive_expecting(ring.full(), args.blocks * y_bytes + x_loads * args.x_bytes);
    uint32_t to = ring.tile();
#pragma unroll 1
    for (int block = 0; block < args.blocks; ++block, to += y_bytes) {
      y.copy(to, ring.full(),
             tile.group * args.group_outputs + tile.output + block * kBlockChannels);
    }
    int r = first_r, s = first_s, channel = first_channel;
#pragma unroll 1
    for (int load = 0; load < x_loads; ++load, to += args.x_tile_bytes) {
      x.copy(to, ring.full(), channel, s * args.taps_w.step, r * args.taps_h.step);
      if ((s += load_panels) < args.taps_w.count) continue;
      s = 0;
      if (++r < args.taps_h.count) continue;
      r = 0;
      channel += args.row_bytes / 2;
    }
  }
}

template <int N>
__device__ __forceinline__ void store_partials(const WeightsArgs& args, const Tile& tile, int block,
                                               int strip, const Accumulators<N>& sums) {
  const int taps = args.taps_h.count * args.taps_w.count;
  const int chunk_channels = args.row_bytes / 2;
  const int output =
      tile.output + block * kBlockChannels + threadIdx.x / kWarp % 4 * 16 + lane_index() / 4;
  const int64_t row = taps * args.group_inputs;
  float* const first = args.partials + blockIdx.y * args.weight_count +
                       (tile.group * args.group_outputs + output) * row + lane_index() % 4 * 2;
  const int panel = tile.panel + strip * args.strip_panels;
  int tap = panel % taps, chunk = panel / taps * chunk_channels, offset = 0;
#pragma unroll
  for (int j = 0; j < N / 8; ++j) {
    float* const to = first + tap * args.group_inputs + chunk + offset;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      store_if(chunk + offset < args.group_inputs && output + 8 * i < args.group_outputs,
               to + 8 * i * row, {sums[4 * j + 2 * i], sums[4 * j + 2 * i + 1]});
    }
    offset = (offset + 8) & (chunk_channels - 1);
    tap += offset == 0;
    chunk += tap == taps ? chunk_channels : 0;
    tap = tap == taps ? 0 : tap;
  }
}

// With a halo, the next panel of a strip is the same tile a few places on.
template <class T, int N>
__device__ __forceinline__ void sum_strip(const WeightsArgs& args, const Tile& tile,
                                          int warpgroup) {
  constexpr int kSlicePlaces = kSliceBytes / sizeof(T);
  constexpr int kSlices = 4;
  const int block = warpgroup / args.strips, strip = warpgroup % args.strips;
  const int y_bytes = args.stage_places * kWidestRow;
  const int own_x =
      args.blocks * y_bytes + strip * (args.halo ? 1 : args.strip_panels) * args.x_tile_bytes;
  const int next_panel = args.halo ? args.taps_w.step * args.row_bytes : args.x_tile_bytes;
  const Operand left = Operand(kWidestRow) + block * y_bytes;
  const Operand right = Operand(args.row_bytes, next_panel) + own_x;
  Accumulators<N> sums;
  clear(sums);
  Ring ring(args.ring);
  HeldStage held;
  for (int step = tile.first_step; step < tile.end_step; ++step) {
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
  store_partials<N>(args, tile, block, strip, sums);
}
#endif

template <class T, int N>
__global__ void __launch_bounds__(threads_for(most_warpgroups(N)), 1)
    sum_products(const __grid_constant__ WeightsArgs args) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  const int warpgroup = warp_index() * kWarp / kWarpgroup;
  const int warpgroups = args.blocks * args.strips;
  if (threadIdx.x == blockDim.x - 1) {
    prefetch_map(args.x.map);
    prefetch_map(args.y.map);
  }
  Ring(args.ring).init(1, warpgroups * kWarpgroup / kWarp);
  publish_barriers();
  const Tile tile(args);
  await_inputs();
  if (warpgroup < warpgroups) {
    sum_strip<T, N>(args, tile, warpgroup);
  } else if (elected()) {
    load_stages(args, tile);
  }
#endif
}

template <size_t... kIndex>
auto kernel_for(DType type, int columns, std::index_sequence<kIndex...>) {
  void (*kernel)(WeightsArgs) = nullptr;
  ((columns == kStripColumns[kIndex] ? kernel = type == DType::bf16
                                                    ? sum_products<Bf16, kStripColumns[kIndex]>
                                                    : sum_products<F16, kStripColumns[kIndex]>
                                     : kernel),
   ...);
  return kernel;
}

}  // namespace

void launch_weights(const Stream& stream, DType type, const WeightsArgs& args, int tiles,
                    int splits) {
  const auto kernel = kernel_for(type, args.strip_panels * args.row_bytes / 2,
                                 std::make_index_sequence<kStripColumns.size()>());
  launch_kernel(stream, kernel,
                {dim3(tiles, splits), dim3(threads_for(args.blocks * args.strips)), kSharedBytes},
                args);
}

}  // namespace caffeine::ops::hopper
