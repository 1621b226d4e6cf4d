#pragma once

#include "ops/cuda/hopper/ring.cuh"

// In the weights pass, a block sums one tile of the gradient over every so many stages of places,
// so that all blocks move through memory together. A stage holds y in boxes, then x for each load.
namespace caffeine::ops::hopper {

inline constexpr int kLoaders = 2;

struct WeightsTile {
  int group;
  int output;  // the first, within the group
  int panel;   // the first
  int end_panel;

  __device__ __forceinline__ explicit WeightsTile(const WeightsArgs& args) {
    const int row = blockIdx.x / args.column_tiles;
    group = row / args.group_tiles;
    output = row % args.group_tiles * args.tile_outputs;
    panel = blockIdx.x % args.column_tiles * args.tile_panels;
    end_panel = min(panel + args.tile_panels, args.panels);
  }

  // The partial sums of one of the tile's outputs.
  __device__ __forceinline__ float* partials(const WeightsArgs& args, int offset) const {
    return args.partials + blockIdx.y * args.weight_count +
           int64_t{group * args.group_outputs + output + offset} * args.taps * args.group_inputs;
  }
};

__device__ __forceinline__ void prepare_loads(const WeightsArgs& args, int reading_warps) {
  if (threadIdx.x == blockDim.x - 1) {
    prefetch_map(args.x.map);
    prefetch_map(args.y.map);
  }
  Ring(args.ring).init(kLoaders, reading_warps);
}

__device__ __forceinline__ void load_y(const WeightsArgs& args, const WeightsTile& tile) {
  const int first = tile.group * args.group_outputs + tile.output;
  Ring ring(args.ring);
  for (int step = blockIdx.y; step < args.steps; step += gridDim.y, ring.advance()) {
    ring.wait_empty();
    arrive_expecting(ring.full(), args.y_bytes);
    uint32_t to = ring.tile();
#pragma unroll 1
    for (int place = 0; place < args.stage_places; place += args.box_places) {
      const Run run(args.y, step * args.stage_places + place);
#pragma unroll 1
      for (int output = 0; output < args.tile_outputs; output += args.box_outputs) {
        run.copy(to, ring.full(), first + output);
        to += args.box_places * kWidestRow;
      }
    }
  }
}

__device__ __forceinline__ void load_x(const WeightsArgs& args, const WeightsTile& tile) {
  const int loads = (tile.end_panel - tile.panel) / args.shifts;
  const int first_r = tile.panel % args.taps / args.taps_w.count;
  const int first_s = tile.panel % args.taps_w.count;
  const int first_channel =
      tile.group * args.group_inputs + tile.panel / args.taps * args.chunk_channels;
  Ring ring(args.ring);
  for (int step = blockIdx.y; step < args.steps; step += gridDim.y, ring.advance()) {
    const Run run(args.x, step * args.stage_places);
    ring.wait_empty();
    arrive_expecting(ring.full(), loads * args.x_bytes);
    uint32_t to = ring.tile() + args.y_bytes;
    int r = first_r, s = first_s, channel = first_channel;
#pragma unroll 1
    for (int load = 0; load < loads; ++load, to += args.x_tile_bytes) {
      run.copy(to, ring.full(), channel, s * args.taps_w.step, r * args.taps_h.step);
      if ((s += args.shifts) < args.taps_w.count) continue;
      s = 0;
      if (++r < args.taps_h.count) continue;
      r = 0;
      channel += args.chunk_channels;
    }
  }
}

// The work of each of the kLoaders warps.
__device__ __forceinline__ void load_stages(const WeightsArgs& args, const WeightsTile& tile,
                                            int loader) {
  if (!elected()) return;
  if (loader == 0) {
    load_x(args, tile);
  } else {
    load_y(args, tile);
  }
}

}  // namespace caffeine::ops::hopper
