// Tiles the weights pass.
#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "ops/cuda/hopper/passes.hpp"
#include "ops/cuda/hopper/tensor_map.hpp"

namespace caffeine::ops::hopper {
namespace {

constexpr int kFewestStages = 3;
constexpr int kMostStages = 8;
constexpr int kBarrierRoom = kMostStages * RingLayout::kBarrierBytes;
constexpr int kRoom = kSharedBytes - 2 * kBarrierRoom;
// What it takes one thread to start the loads of a stage.
constexpr double kStageCycles = 300;
constexpr double kLoadCycles = 120;

struct Tiling {
  bool halo;
  int chunk_channels;
  int outputs;
  int strips;
  int strip_columns;
};

// The arguments lack what depends on addresses.
struct Launch {
  Sweep sweep;
  WeightsArgs args;
  int tiles;
  int splits;
};

bool in_tf32(const ConvTask& task) { return task.x.type == DType::f32; }

// Chooses the longest stages of which enough fit in shared memory; false if none do.
bool lay_out(const ConvTask& task, int overhang, WeightsArgs& args) {
  const int shortest = in_tf32(task) ? kTf32Box : 64;
  for (int places = 128; places >= shortest; places /= 2) {
    args.stage_places = places;
    args.box_places = in_tf32(task) ? kTf32Box : places;
    args.y_bytes = places * args.tile_outputs * size_of(task.y.type);
    args.x_bytes = (places + overhang) * args.row_bytes;
    args.x_tile_bytes = round_up(args.x_bytes, kTileAlignment);
    const int stage = args.y_bytes + args.tile_panels / args.shifts * args.x_tile_bytes;
    const int stages = std::min(kRoom / stage, kMostStages);
    args.ring = {0, stage, stages, kRoom};
    args.turned = {0, stage, stages, kRoom + kBarrierRoom};
    if (stages >= kFewestStages) break;
  }
  return args.ring.stages >= kFewestStages;
}

std::optional<Launch> plan(const ConvTask& task, const Tiling& tiling, int multiprocessors) {
  Sweep sweep = forward_sweep(task);
  sweep.halo = tiling.halo;
  if (!sweep.in_range() || !results_of(sweep).in_range()) return {};
  const int element_bytes = size_of(task.x.type);
  WeightsArgs args{.taps_w = sweep.w.taps,
                   .taps_h = sweep.h.taps,
                   .taps = sweep.taps(),
                   .shifts = sweep.shifts()};
  args.group_inputs = task.w.channels();
  args.group_outputs = task.w.items() / task.groups;
  args.weight_count = task.w.count();
  args.chunk_channels = tiling.chunk_channels;
  args.row_bytes = tiling.chunk_channels * element_bytes;
  args.box_outputs = kWidestRow / element_bytes;
  args.panels = ceil_div(args.group_inputs, tiling.chunk_channels) * args.taps;
  args.strips = tiling.strips;
  args.strip_columns = tiling.strip_columns;
  args.tile_outputs = tiling.outputs;
  const int most_panels = tiling.strips * tiling.strip_columns / tiling.chunk_channels;
  args.tile_panels = most_panels / args.shifts * args.shifts;
  const int used_columns = std::min(args.tile_panels, args.panels) * tiling.chunk_channels;
  const bool idle_warpgroup = (tiling.strips - 1) * tiling.strip_columns >= used_columns ||
                              tiling.outputs - args.box_outputs >= args.group_outputs;
  if (idle_warpgroup || !lay_out(task, sweep.overhang(), args)) return {};

  args.column_tiles = ceil_div(args.panels, args.tile_panels);
  args.group_tiles = ceil_div(args.group_outputs, tiling.outputs);
  const int64_t tiles = task.groups * args.group_tiles * args.column_tiles;
  if (tiles > 4 * multiprocessors) return {};
  args.steps = ceil_div(sweep.places(), args.stage_places);
  const int splits = std::clamp<int>(multiprocessors / tiles, 1, ceil_div(args.steps, 2));
  return Launch{sweep, args, static_cast<int>(tiles), splits};
}

double multiply_cycles_a_place(const ConvTask& task, const WeightsArgs& args) {
  if (!in_tf32(task)) {
    const int warpgroups = args.tile_outputs / kBlockChannels * args.strips;
    return warpgroups * slice_cycles(args.strip_columns) / 16;
  }
  // Shared memory is the limit, unless too few warpgroups hide each other's waits.
  const int blocks = args.strip_columns / kBlockChannels;
  const double left = args.row_bytes == kWidestRow ? 16 : 32;
  const double traffic = args.strips * blocks * (left + args.tile_outputs / 4.0) / 8 +
                         (args.ring.stage_bytes + 2 * args.y_bytes) / 128.0 / args.stage_places;
  return std::max(traffic, 12 + blocks * (left + args.tile_outputs / 2.0) / 8);
}

double cycles_of(const ConvTask& task, const Launch& launch, int multiprocessors) {
  const WeightsArgs& args = launch.args;
  const int x_loads = std::min(args.tile_panels, args.panels) / args.shifts;
  const double multiply = multiply_cycles_a_place(task, args);
  const double cache = (std::min(args.tile_outputs, args.group_outputs) * size_of(task.y.type) +
                        x_loads * std::max<double>(args.row_bytes, kNarrowestCopy)) /
                       kCacheRate;
  const double issue = (kStageCycles + x_loads * kLoadCycles) / args.stage_places;
  const double places = ceil_div(args.steps, launch.splits) * args.stage_places *
                        ceil_div(launch.tiles, multiprocessors);
  const double memory = (task.x.bytes() + task.y.bytes()) / kMemoryRate / multiprocessors;
  const double partials =
      2.0 * launch.splits * args.weight_count * sizeof(float) / (kCacheRate / 2) / multiprocessors;
  return 0.9 * std::max(places * std::max({multiply, cache, issue}), memory) +
         0.1 * places * (multiply + cache + issue) + partials;
}

void emit(Program& program, const ConvTask& task, const Launch& launch) {
  const bool direct = task.w.type == DType::f32 && launch.splits == 1;
  const Tensor partials =
      direct ? task.w : program.workspace(launch.splits * task.w.count() * sizeof(float));
  const auto run = [=](const Stream& stream) {
    WeightsArgs args = launch.args;
    args.x = gather_from(task.x, launch.sweep, args.row_bytes, args.x_bytes / args.row_bytes);
    args.y = gather_from(task.y, results_of(launch.sweep), kWidestRow, args.box_places);
    args.partials = partials.mutable_data<float>();
    if (in_tf32(task)) {
      launch_tf32_weights(stream, args, launch.tiles, launch.splits);
    } else {
      launch_weights(stream, task.x.type, args, launch.tiles, launch.splits);
    }
    if (direct) return;
    launch_total(stream, task.w.type, args.partials, launch.splits, args.weight_count,
                 task.w.mutable_data());
  };
  program.add({"hopper weights", {{task.x, task.y}, {task.w, partials}}, run, task.flops()});
}

void add_16_bit_tilings(const Sweep& sweep, int chunk, std::vector<Tiling>& tilings) {
  for (const int columns : kStripColumns) {
    if (columns % chunk != 0) continue;
    for (int blocks = 1; blocks <= most_warpgroups(columns); ++blocks) {
      for (int strips = 1; blocks * strips <= most_warpgroups(columns); ++strips) {
        tilings.push_back({false, chunk, blocks * kBlockChannels, strips, columns});
        if (!sweep.can_have_halo() || columns != sweep.w.taps.count * chunk) continue;
        tilings.push_back({true, chunk, blocks * kBlockChannels, strips, columns});
      }
    }
  }
}

void add_tf32_tilings(const Sweep& sweep, int chunk, std::vector<Tiling>& tilings) {
  for (const auto [columns, outputs] : kTf32Strips) {
    for (int strips = 1; strips <= kMostTf32Strips; ++strips) {
      tilings.push_back({false, chunk, outputs, strips, columns});
      if (sweep.can_have_halo()) tilings.push_back({true, chunk, outputs, strips, columns});
    }
  }
}

}  // namespace

std::vector<Candidate> weights_candidates(const ConvTask& task, int multiprocessors) {
  std::vector<Tiling> tilings;
  for (int row = row_bytes_for(task.w.channels(), task.x.type); row >= kSliceBytes; row /= 2) {
    const auto add = in_tf32(task) ? add_tf32_tilings : add_16_bit_tilings;
    add(forward_sweep(task), row / size_of(task.x.type), tilings);
  }
  std::vector<Candidate> candidates;
  for (const Tiling& tiling : tilings) {
    const std::optional<Launch> launch = plan(task, tiling, multiprocessors);
    if (!launch) continue;
    candidates.push_back(
        {fmt::format("{}x{}x{}/{}{}", tiling.outputs, tiling.strips, tiling.strip_columns,
                     tiling.chunk_channels, tiling.halo ? " halo" : ""),
         cycles_of(task, *launch, multiprocessors),
         [&task, launch](Program& program) { emit(program, task, *launch); }});
  }
  return candidates;
}

}  // namespace caffeine::ops::hopper
