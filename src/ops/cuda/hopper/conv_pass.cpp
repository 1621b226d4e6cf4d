// Tiles the forward and data passes.
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <optional>

#include "ops/cuda/hopper/passes.hpp"
#include "ops/cuda/hopper/tensor_map.hpp"

namespace caffeine::ops::hopper {
namespace {

constexpr int kMostSourceStages = 16;
constexpr int kMostWeightsStages = 64;
constexpr int kBarrierRoom = 2048;
constexpr int kMostGridRows = 65535;
constexpr double kTapCycles = 200;
constexpr double kLaunchCycles = 4000;
constexpr double kSplitCycles = 1000;

struct Tiling {
  int blocks;
  int places;
  bool halo;
  int splits;
};

// The arguments lack what depends on addresses.
struct Launch {
  Sweep sweep;
  ConvArgs args;
  int channel_tiles;
  int sharers;
};

const Tensor& source_of(const ConvTask& task) {
  return task.pass == ConvPass::forward ? task.x : task.y;
}

// Of weights that are not transposed. Rows that no copy fills give results that nothing reads.
int weights_rows(const ConvArgs& args) { return std::min(args.group_outputs, kBlockChannels); }

// Shares out shared memory; false if it is too small.
bool lay_out(Launch& launch, int element_bytes) {
  ConvArgs& args = launch.args;
  const int staged = args.tile_places * kBlockChannels * element_bytes;
  const int source = round_up(args.source_bytes, kTileAlignment);
  const int tap = args.blocks * kBlockChannels * args.row_bytes;
  const int line = args.shifts * tap;
  const int inbox = args.splits_log2 > 0 ? args.tile_places * kBlockChannels * sizeof(float) : 0;
  const int room = kSharedBytes - kBarrierRoom - 2 * staged - inbox;
  const int loads = std::max(args.loads, 1);

  args.resident = loads <= kMostWeightsStages && loads * line + 3 * source <= room;
  // Each stage costs a wait, so it holds all the taps of a load if that leaves enough stages.
  args.stage_taps = args.resident || 3 * (source + line) <= room ? args.shifts : 1;
  const int weights = args.stage_taps * tap;
  args.weights_bytes =
      weights / kBlockChannels * (args.transposed ? kBlockChannels : weights_rows(args));
  int weights_stages = loads;
  if (!args.resident) {
    const int sources = std::clamp(room / (source + line), 2, kMostSourceStages);
    weights_stages = std::min((room - sources * source) / weights, kMostWeightsStages);
    if (weights_stages < 3) return false;
  }
  int source_stages = std::min((room - weights_stages * weights) / source, kMostSourceStages);
  args.take_turns = args.blocks == 1;
  if (args.take_turns && args.resident && source_stages >= 2 * loads) {
    source_stages -= source_stages % (2 * loads);
    args.take_turns = false;
  }

  int offset = 0, barriers = kSharedBytes - kBarrierRoom;
  const auto ring = [&](int stage_bytes, int stages) {
    const RingLayout layout{offset, stage_bytes, stages, barriers};
    offset += stage_bytes * stages;
    barriers += RingLayout::kBarrierBytes * stages;
    return layout;
  };
  args.source_ring = ring(source, source_stages);
  args.weights_ring = ring(weights, weights_stages);
  args.inbox = ring(inbox, 1);
  for (RingLayout& staging : args.staging) staging = ring(staged, 1);
  return true;
}

Phases phases_of(const Axis& axis) {
  Phases phases{Divisor(std::ssize(axis.phases))};
  std::ranges::copy(axis.phases, phases.each);
  return phases;
}

std::optional<Launch> plan(const ConvTask& task, Sweep sweep, const Tiling& tiling,
                           int multiprocessors) {
  sweep.halo = tiling.halo && sweep.can_have_halo();
  if (!sweep.in_range() || task.groups * sweep.phases() > kMostGridRows) return {};
  const int element_bytes = size_of(task.x.type);
  ConvArgs args{.taps_w = sweep.w.taps,
                .taps_h = sweep.h.taps,
                .phases_w = phases_of(sweep.w),
                .phases_h = phases_of(sweep.h),
                .shifts = sweep.shifts()};
  args.places = sweep.places();
  args.tile_places = tiling.places;
  args.tiles = ceil_div(args.places, tiling.places);
  args.blocks = tiling.blocks;
  args.rows = sweep.pooled ? 2 : 1;
  args.group_inputs = source_of(task).channels() / task.groups;
  args.group_outputs = task.result().channels() / task.groups;

  const int input_bytes = args.group_inputs * element_bytes;
  args.row_bytes = row_bytes_for(args.group_inputs, task.x.type);
  args.splits_log2 = std::countr_zero(unsigned(tiling.splits));
  args.chunks = sweep.taps() == 0 ? 0 : ceil_div(input_bytes, args.row_bytes * tiling.splits);
  args.loads = sweep.taps() / args.shifts * args.chunks;
  // Splits are alike, so the last one may multiply zeros.
  args.last_slices =
      (tiling.splits > 1 ? kWidestRow - 1 : (input_bytes - 1) % args.row_bytes) / kSliceBytes + 1;
  args.source_bytes = (tiling.places + sweep.overhang()) * args.row_bytes;
  args.transposed = task.pass == ConvPass::data && element_bytes == 2;

  const int channel_tiles = task.groups * sweep.phases() * tiling.splits *
                            ceil_div(args.group_outputs, tiling.blocks * kBlockChannels);
  if (tiling.splits > 1 &&
      (task.groups > 1 || args.chunks * (tiling.splits - 1) * args.row_bytes >= input_bytes ||
       int64_t{channel_tiles} * args.tiles > multiprocessors || sweep.taps() == 0)) {
    return {};
  }
  Launch launch{sweep, args, channel_tiles,
                std::clamp(multiprocessors / channel_tiles, 1, args.tiles)};
  if (!lay_out(launch, element_bytes)) return {};
  return launch;
}

double cycles_of(const ConvTask& task, const Launch& launch, int multiprocessors) {
  const ConvArgs& args = launch.args;
  const Sink& sink = task.sink;
  const double element_bytes = size_of(task.x.type);
  const int taps = launch.sweep.taps();
  const int places = args.tile_places;
  const int grid = launch.channel_tiles * launch.sharers;
  const double input_bytes = args.group_inputs * element_bytes / (1 << args.splits_log2);
  const double outputs = std::min(args.blocks * kBlockChannels, args.group_outputs);
  const double results = places * launch.sweep.h.parts * launch.sweep.w.parts * outputs *
                         element_bytes *
                         (1 + bool(sink.addend) + bool(sink.gate) + bool(sink.partner));

  // A tap of a chunk takes some time however little it holds.
  const double slices = args.blocks * taps * ceil_div(input_bytes, kSliceBytes);
  const double multiply = std::max(slices * slice_cycles(places), taps * args.chunks * kTapCycles) +
                          (args.blocks - 1) * 2 * places;
  const double rows = double(places) / args.shifts + (args.resident ? 0 : outputs);
  const double cache = (taps * std::max(input_bytes, kNarrowestCopy) * rows + results) / kCacheRate;
  const double memory = (places * input_bytes * task.groups / launch.channel_tiles + results) /
                        kMemoryRate * std::min(grid, multiprocessors) / multiprocessors;
  const double tile = 0.9 * std::max({multiply, cache, memory}) + 0.1 * (multiply + cache + memory);
  const int64_t rounds =
      args.rows * ceil_div(args.tiles, launch.sharers) * ceil_div(grid, multiprocessors);
  return rounds * tile + kLaunchCycles + (args.splits_log2 > 0 ? kSplitCycles : 0) + 8 * places;
}

SinkArgs sink_args(const Sink& sink, const Sweep& sweep) {
  const auto plane = [](const Tensor& tensor) {
    return Plane{const_cast<char*>(tensor.data<char>()),
                 tensor ? static_cast<int>(tensor.pitch * size_of(tensor.type)) : 0};
  };
  const Tensor& result = sink.tensor;
  const Tensor& stored = sink.pooled ? sink.pooled : result;
  const Tensor& sums = sink.moments ? sink.moments : sink.sums;
  const auto pitch_of = [&](const Tensor& mask) {
    return mask ? static_cast<int>(result.channels() / kChannelPack) : 0;
  };
  const bool late = sink.addend && size_of(result.type) == 2;
  const auto spacing = [](const Axis& axis, int64_t extent) {
    return Spacing{axis.result_step, static_cast<int>(extent)};
  };
  return {.result = {stored.mutable_data<char>(), plane(stored).pitch},
          .addend = plane(sink.addend),
          .other = plane(sink.gate ? sink.gate : sink.partner),
          .mask = {plane(sink.mask).address, pitch_of(sink.mask)},
          .signs = {sink.signs.mutable_data<char>(), pitch_of(sink.signs)},
          .choices = {sink.choices.mutable_data<char>(), plane(sink.choices).pitch},
          .pooled_width = static_cast<int>(stored.shape[3]),
          .bias = late ? nullptr : sink.bias.data(),
          .late_bias = late ? sink.bias.data() : nullptr,
          .center = sink.center.data<float>(),
          .sums = sums.mutable_data<float>(),
          .sums_pitch = sums ? static_cast<int>(sums.shape[2]) : 0,
          .relu = sink.relu,
          .gated = bool(sink.gate),
          .partnered = bool(sink.partner),
          .moments = bool(sink.moments),
          .w = spacing(sweep.w, result.shape[3]),
          .h = spacing(sweep.h, result.shape[2]),
          .parts = sweep.h.parts * sweep.w.parts,
          .parts_across = Divisor(sweep.w.parts)};
}

// The tensor cores transpose only 16-bit operands.
Tensor transposed_weights(Program& program, const ConvTask& task) {
  const Tensor& w = task.w;
  const int64_t groups = task.groups;
  Tensor copy = program.temporary(
      {w.channels() * groups, w.items() / groups, w.shape[2], w.shape[3]}, w.format());
  program.derive({"transpose weights", {{w}, {copy}}, [=](const Stream& stream) {
                    launch_transpose(stream, w.data<float>(), copy.mutable_data<float>(), groups,
                                     copy.channels(), w.positions(), w.channels());
                  }});
  return copy;
}

void emit(Program& program, ConvTask task, const std::vector<Launch>& launches) {
  const double flops = task.flops();
  if (task.pass == ConvPass::data && !launches[0].args.transposed) {
    task.w = transposed_weights(program, task);
  }
  const bool early_weights = tiles::come_early({task.w}, program, task);
  const auto run = [=](const Stream& stream) {
    for (auto [sweep, args, channel_tiles, sharers] : launches) {
      args.source =
          gather_from(source_of(task), sweep, args.row_bytes, args.source_bytes / args.row_bytes);
      args.weights = args.transposed
                         ? weights_map(task.w, task.groups, kWidestRow, args.row_bytes / 2)
                         : weights_map(task.w, task.groups, args.row_bytes, weights_rows(args));
      args.early_weights = early_weights;
      args.sink = sink_args(task.sink, sweep);
      launch_conv(stream, task.x.type, args, task.groups, sharers);
    }
  };
  program.add({"hopper convolution", task.access(), run, flops});
}

bool supported(const ConvTask& task) {
  const Sink& sink = task.sink;
  // A slice that reached into the next group would multiply its values, perhaps infinite, by 0.
  const int64_t input_bytes = source_of(task).channels() / task.groups * size_of(task.x.type);
  return (task.groups == 1 || input_bytes % kSliceBytes == 0) &&
         !(sink.partner && (sink.gate || sink.bias)) && !(sink.sums && sink.moments) &&
         !(sink.mask && sink.signs);
}

std::vector<Tiling> tilings_for(const ConvTask& task, const std::vector<Sweep>& sweeps) {
  std::vector<Tiling> tilings;
  for (const bool halo : {false, true}) {
    if (halo && std::ranges::none_of(sweeps, &Sweep::can_have_halo)) continue;
    for (const int places : kTilePlaces) {
      tilings.push_back({1, places, halo, 1});
      if (task.sink.pooled) continue;
      if (task.result().channels() / task.groups > kBlockChannels)
        tilings.push_back({2, places, halo, 1});
      if (places > kMostSplitPlaces) continue;
      for (const int splits : {2, 4}) tilings.push_back({1, places, halo, splits});
    }
  }
  return tilings;
}

std::string name_of(const Tiling& tiling) {
  return fmt::format("{}x{}{}{}", tiling.blocks * kBlockChannels, tiling.places,
                     tiling.splits > 1 ? fmt::format("/{}", tiling.splits) : "",
                     tiling.halo ? " halo" : "");
}

}  // namespace

std::vector<Candidate> conv_candidates(const ConvTask& task, int multiprocessors) {
  if (!supported(task)) return {};
  const std::vector<Sweep> sweeps = task.pass == ConvPass::forward
                                        ? std::vector{forward_sweep(task)}
                                        : data_sweeps(task, !task.sink.bias);
  std::vector<Candidate> candidates;
  for (const Tiling& tiling : tilings_for(task, sweeps)) {
    std::vector<Launch> launches;
    double cycles = 0;
    for (const Sweep& sweep : sweeps) {
      const std::optional<Launch> launch = plan(task, sweep, tiling, multiprocessors);
      if (!launch) break;
      launches.push_back(*launch);
      cycles += cycles_of(task, *launch, multiprocessors);
    }
    if (launches.size() < sweeps.size()) continue;
    candidates.push_back({name_of(tiling), cycles,
                          [&task, launches](Program& program) { emit(program, task, launches); }});
  }
  return candidates;
}

}  // namespace caffeine::ops::hopper
