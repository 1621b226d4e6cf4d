// Tiles the weights pass.
#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "ops/cuda/hopper/passes.hpp"
#include "ops/cuda/hopper/tensor_map.hpp"

namespace caffeine::ops::hopper {
namespace {

constexpr int kMostStages = 8;
// What it takes one thread to start the loads of a stage.
constexpr double kStageCycles = 300;
constexpr double kLoadCycles = 120;
constexpr int kRoom = kSharedBytes - kMostStages * RingLayout::kBarrierBytes;

struct Tiling {
  bool halo;
  int chunk_channels;
  int strip_panels;
  int blocks;
  int strips;

  int columns() const { return strip_panels * chunk_channels; }
  int x_loads() const { return strips * (halo ? 1 : strip_panels); }
};

// The arguments lack what depends on addresses.
struct Launch {
  Sweep sweep;
  WeightsArgs args;
  int tiles;
  int splits;
};

std::optional<Launch> plan(const ConvTask& task, const Tiling& tiling, int multiprocessors) {
  Sweep sweep = forward_sweep(task);
  sweep.halo = tiling.halo;
  if (!sweep.in_range() || !results_of(sweep).in_range()) return {};
  WeightsArgs args{.taps_w = sweep.w.taps, .taps_h = sweep.h.taps, .halo = tiling.halo};
  args.group_inputs = task.w.channels();
  args.group_outputs = task.w.items() / task.groups;
  args.row_bytes = 2 * tiling.chunk_channels;
  args.panels = ceil_div(args.group_inputs, tiling.chunk_channels) * sweep.taps();
  args.strip_panels = tiling.strip_panels;
  args.blocks = tiling.blocks;
  args.strips = tiling.strips;
  args.column_tiles = ceil_div(args.panels, tiling.strips * tiling.strip_panels);
  args.group_tiles = ceil_div(args.group_outputs, tiling.blocks * kBlockChannels);
  args.weight_count = task.w.count();
  const int64_t tiles = task.groups * args.group_tiles * args.column_tiles;
  const bool idle_warpgroup = (tiling.strips - 1) * tiling.strip_panels >= args.panels ||
                              (tiling.blocks - 1) * kBlockChannels >= args.group_outputs;
  if (idle_warpgroup || tiles > 4 * multiprocessors) return {};

  for (const int places : {128, 64}) {
    args.stage_places = places;
    args.x_bytes = (places + sweep.overhang()) * args.row_bytes;
    args.x_tile_bytes = round_up(args.x_bytes, kTileAlignment);
    const int stage = tiling.blocks * places * kWidestRow + tiling.x_loads() * args.x_tile_bytes;
    args.ring = {0, stage, std::min(kRoom / stage, kMostStages), kRoom};
    if (args.ring.stages >= 5) break;
  }
  if (args.ring.stages < 3) return {};
  args.steps = ceil_div(sweep.places(), args.stage_places);
  const int splits = std::clamp<int>(multiprocessors / tiles, 1, ceil_div(args.steps, 2));
  return Launch{sweep, args, static_cast<int>(tiles), splits};
}

double cycles_of(const ConvTask& task, const Tiling& tiling, const Launch& launch,
                 int multiprocessors) {
  const WeightsArgs& args = launch.args;
  const int warpgroups = tiling.blocks * tiling.strips;
  const double multiply = warpgroups * slice_cycles(tiling.columns()) / 16;
  const double cache =
      tiling.blocks * std::min(2 * args.group_outputs, kWidestRow) / kCacheRate +
      tiling.x_loads() * std::max<double>(args.row_bytes, kNarrowestCopy) / kCacheRate;
  const double issue =
      (kStageCycles + (tiling.blocks + tiling.x_loads()) * kLoadCycles) / args.stage_places;
  const double places = ceil_div(args.steps, launch.splits) * args.stage_places *
                        ceil_div(launch.tiles, multiprocessors);
  const double memory = (task.x.bytes() + task.y.bytes()) / kMemoryRate / multiprocessors;
  const double partials =
      2.0 * launch.splits * args.weight_count * sizeof(float) / (kCacheRate / 2) / multiprocessors;
  return 0.9 * std::max({places * multiply, places * cache, places * issue, memory}) +
         0.1 * places * (multiply + cache + issue) + partials;
}

void emit(Program& program, const ConvTask& task, const Launch& launch) {
  const Tensor partials = program.workspace(launch.splits * task.w.count() * sizeof(float));
  const auto run = [=](const Stream& stream) {
    WeightsArgs args = launch.args;
    args.x = gather_from(task.x, launch.sweep, args.row_bytes, args.x_bytes / args.row_bytes);
    args.y = gather_from(task.y, results_of(launch.sweep), kWidestRow, args.stage_places);
    args.partials = partials.mutable_data<float>();
    launch_weights(stream, task.x.type, args, launch.tiles, launch.splits);
    launch_total(stream, task.x.type, args.partials, launch.splits, args.weight_count,
                 task.w.mutable_data());
  };
  program.add({"hopper weights", {{task.x, task.y}, {task.w, partials}}, run, task.flops()});
}

}  // namespace

std::vector<Candidate> weights_candidates(const ConvTask& task, int multiprocessors) {
  if (size_of(task.x.type) != 2) return {};
  std::vector<Candidate> candidates;
  const auto consider = [&](const Tiling& tiling) {
    const std::optional<Launch> launch = plan(task, tiling, multiprocessors);
    if (!launch) return;
    candidates.push_back(
        {fmt::format("{}x{}x{}x{}{}", tiling.blocks * kBlockChannels, tiling.strips,
                     tiling.strip_panels, tiling.chunk_channels, tiling.halo ? " halo" : ""),
         cycles_of(task, tiling, *launch, multiprocessors),
         [&task, launch](Program& program) { emit(program, task, *launch); }});
  };
  const Sweep sweep = forward_sweep(task);
  for (int chunk = row_bytes_for(task.w.channels(), task.w.type) / 2; chunk >= 16; chunk /= 2) {
    for (const int columns : kStripColumns) {
      if (columns % chunk != 0) continue;
      const int panels = columns / chunk;
      for (int blocks = 1; blocks <= most_warpgroups(columns); ++blocks) {
        for (int strips = 1; blocks * strips <= most_warpgroups(columns); ++strips) {
          consider({false, chunk, panels, blocks, strips});
          if (sweep.can_have_halo() && panels == sweep.w.taps.count) {
            consider({true, chunk, panels, blocks, strips});
          }
        }
      }
    }
  }
  return candidates;
}

}  // namespace caffeine::ops::hopper
