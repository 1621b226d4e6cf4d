#pragma once

#include "ops/cuda/hopper/ring.cuh"
#include "ops/cuda/hopper/share.cuh"
#include "ops/cuda/launch.cuh"
#include "ops/kernels/choice.hpp"

namespace caffeine::ops::hopper {

// Takes the place of the drain if the sink pools. Team 0 stages the upper row of each window and
// team 1 the lower, and the warps of both share out the windows.
template <class T>
__device__ __forceinline__ void drain_pooled(const ConvArgs& args, int warp) {
  constexpr int V = 16 / sizeof(T);
  constexpr int kRowPacks = kBlockChannels / V;
  constexpr int kWarpWindows = kWarp / kRowPacks;
  const SinkArgs& sink = args.sink;
  const Share share(args);
  const int pack = lane_index() % kRowPacks;
  const int channel = share.group * args.group_outputs + share.channel + pack * V;
  const bool live = share.channel + pack * V < args.group_outputs;
  Ring rows[] = {Ring(args.staging[0]), Ring(args.staging[1])};
  await_inputs();

  for (int tile = share.first_tile; tile < args.tiles; tile += share.tile_step) {
    rows[0].wait_full();
    rows[1].wait_full();
#pragma unroll 1
    for (int left = 2 * (warp * kWarpWindows + lane_index() / kRowPacks); left < args.tile_places;
         left += 2 * kTeams * kDrainWarps * kWarpWindows) {
      const int place = tile * args.tile_places + left;
      const auto [line, w] = args.source.line.divide(place);
      const int h = 2 * args.source.lines.divide(line).remainder;
      Best<T, V> best(0, -1);
#pragma unroll
      for (int cell = 0; cell < 4; ++cell) {
        uint4 words = load_shared(rows[cell / 2].tile() + staged_pack<T>(left + cell % 2, pack));
        if (h + cell / 2 >= sink.h.extent || w + cell % 2 >= sink.w.extent) words = {};
        best.offer(load_pack<V>(reinterpret_cast<const T*>(&words)), cell);
      }
      if (!live || place >= args.places || w / 2 >= sink.pooled_width) continue;
      const int64_t pixel = line * sink.pooled_width + w / 2;
      store_pack(reinterpret_cast<T*>(sink.result.address + pixel * sink.result.pitch) + channel,
                 best.values());
      if (sink.choices.pitch == 0) continue;
      store_pack(
          reinterpret_cast<uint8_t*>(sink.choices.address + pixel * sink.choices.pitch) + channel,
          best.cells());
    }
#pragma unroll
    for (int team = 0; team < kTeams; ++team) {
      arrive_warp(rows[team].empty());
      rows[team].advance();
    }
  }
}

}  // namespace caffeine::ops::hopper
