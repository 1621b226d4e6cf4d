// Tiles the forward and data passes.
#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "ops/cuda/hopper/passes.hpp"
#include "ops/cuda/hopper/tensor_map.hpp"

namespace caffeine::ops::hopper {
namespace {

constexpr int kMostSourceStages = 16;
constexpr int kMostWeightsStages = 64;
constexpr int kBarrierRoom = 2048;
constexpr size_t kMostSweeps = 16;
constexpr double kTapCycles = 200;
constexpr double kLaunchCycles = 4000;

struct Tiling {
  int blocks;
  int places;
  bool halo;
  bool abreast;  // the sweeps run at once, each on its share of the GPU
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
  const int room = kSharedBytes - kBarrierRoom - 2 * staged;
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
  for (RingLayout& staging : args.staging) staging = ring(staged, 1);
  return true;
}

std::optional<Launch> plan(const ConvTask& task, Sweep sweep, const Tiling& tiling,
                           int multiprocessors) {
  sweep.halo = tiling.halo && sweep.can_have_halo();
  if (!sweep.in_range()) return {};
  const int element_bytes = size_of(task.x.type);
  ConvArgs args{.taps_w = sweep.w.taps, .taps_h = sweep.h.taps, .shifts = sweep.shifts()};
  args.places = sweep.places();
  args.tile_places = tiling.places;
  args.tiles = ceil_div(args.places, tiling.places);
  args.blocks = tiling.blocks;
  args.group_inputs = source_of(task).channels() / task.groups;
  args.group_outputs = task.result().channels() / task.groups;

  const int input_bytes = args.group_inputs * element_bytes;
  args.row_bytes = row_bytes_for(args.group_inputs, task.x.type);
  args.chunks = sweep.taps() == 0 ? 0 : ceil_div(input_bytes, args.row_bytes);
  args.loads = sweep.taps() / args.shifts * args.chunks;
  args.last_slices = (input_bytes - 1) % args.row_bytes / kSliceBytes + 1;
  args.source_bytes = (tiling.places + sweep.overhang()) * args.row_bytes;
  args.transposed = task.pass == ConvPass::data && element_bytes == 2;

  const int channel_tiles =
      task.groups * ceil_div(args.group_outputs, tiling.blocks * kBlockChannels);
  Launch launch{sweep, args, channel_tiles,
                std::clamp(multiprocessors / channel_tiles, 1, args.tiles)};
  if (!lay_out(launch, element_bytes)) return {};
  return launch;
}

// `busy` is the part of the GPU that competes for memory.
double tile_cycles(const ConvTask& task, const Launch& launch, double busy) {
  const ConvArgs& args = launch.args;
  const Sink& sink = task.sink;
  const double element_bytes = size_of(task.x.type);
  const int taps = launch.sweep.taps();
  const int places = args.tile_places;
  const double input_bytes = args.group_inputs * element_bytes;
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
  const double memory =
      (places * input_bytes * task.groups / launch.channel_tiles + results) / kMemoryRate * busy;
  return 0.9 * std::max({multiply, cache, memory}) + 0.1 * (multiply + cache + memory);
}

SinkArgs sink_args(const Sink& sink, const Sweep& sweep) {
  const auto plane = [](const Tensor& tensor) {
    return Plane{const_cast<char*>(tensor.data<char>()),
                 tensor ? static_cast<int>(tensor.pitch * size_of(tensor.type)) : 0};
  };
  const Tensor& result = sink.tensor;
  const Tensor& sums = sink.moments ? sink.moments : sink.sums;
  const auto pitch_of = [&](const Tensor& mask) {
    return mask ? static_cast<int>(result.channels() / kChannelPack) : 0;
  };
  const bool late = sink.addend && size_of(result.type) == 2;
  const auto spacing = [](const Axis& axis, int64_t extent) {
    return Spacing{axis.first_result, axis.result_step, static_cast<int>(extent)};
  };
  return {.result = {result.mutable_data<char>(), plane(result).pitch},
          .addend = plane(sink.addend),
          .other = plane(sink.gate ? sink.gate : sink.partner),
          .mask = {plane(sink.mask).address, pitch_of(sink.mask)},
          .signs = {sink.signs.mutable_data<char>(), pitch_of(sink.signs)},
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
  const Tensor copy = program.temporary(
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
  const auto run = [=](const Stream& stream) {
    for (auto [sweep, args, channel_tiles, sharers] : launches) {
      args.source =
          gather_from(source_of(task), sweep, args.row_bytes, args.source_bytes / args.row_bytes);
      args.weights = args.transposed
                         ? weights_map(task.w, task.groups, kWidestRow, args.row_bytes / 2)
                         : weights_map(task.w, task.groups, args.row_bytes, weights_rows(args));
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

// Gives each further block to the sweep that would end last. Running at the same pace, the sweeps
// then find the source in the cache.
void run_abreast(const ConvTask& task, std::vector<Launch>& launches, int multiprocessors) {
  for (Launch& launch : launches) {
    launch.sharers = 1;
    launch.args.joins = &launch != launches.data();
  }
  for (int left = multiprocessors / launches[0].channel_tiles - std::ssize(launches); left > 0;
       --left) {
    Launch& last = *std::ranges::max_element(launches, {}, [&](const Launch& launch) {
      return tile_cycles(task, launch, 1) * launch.args.tiles / launch.sharers;
    });
    last.sharers = std::min(last.sharers + 1, last.args.tiles);
  }
}

std::optional<Candidate> candidate_for(const ConvTask& task, const std::vector<Sweep>& sweeps,
                                       const Tiling& tiling, int multiprocessors) {
  std::vector<Launch> launches;
  for (const Sweep& sweep : sweeps) {
    const std::optional<Launch> launch = plan(task, sweep, tiling, multiprocessors);
    if (!launch) return {};
    launches.push_back(*launch);
  }
  if (tiling.abreast) run_abreast(task, launches, multiprocessors);
  double cycles = 0;
  for (const Launch& launch : launches) {
    const int grid = launch.channel_tiles * launch.sharers;
    const double busy = tiling.abreast ? 1 : std::min(double(grid) / multiprocessors, 1.0);
    const int64_t rounds =
        ceil_div(launch.args.tiles, launch.sharers) * ceil_div(grid, multiprocessors);
    const double own = rounds * tile_cycles(task, launch, busy) + kLaunchCycles + 8 * tiling.places;
    cycles = tiling.abreast ? std::max(cycles, own) : cycles + own;
  }
  return Candidate{fmt::format("{}x{}{}{}", tiling.blocks * kBlockChannels, tiling.places,
                               tiling.halo ? " halo" : "", tiling.abreast ? " abreast" : ""),
                   cycles, [&task, launches](Program& program) { emit(program, task, launches); }};
}

}  // namespace

std::vector<Candidate> conv_candidates(const ConvTask& task, int multiprocessors) {
  if (!supported(task)) return {};
  const std::vector<Sweep> sweeps = task.pass == ConvPass::forward
                                        ? std::vector{forward_sweep(task)}
                                        : data_sweeps(task, !task.sink.bias);
  if (sweeps.size() > kMostSweeps) return {};

  std::vector<Candidate> candidates;
  for (const int places : kTilePlaces) {
    for (const int blocks : {1, 2}) {
      if (blocks == 2 && task.result().channels() / task.groups <= kBlockChannels) continue;
      for (const bool halo : {false, true}) {
        if (halo && std::ranges::none_of(sweeps, &Sweep::can_have_halo)) continue;
        for (const bool abreast : {false, true}) {
          if (abreast && sweeps.size() == 1) continue;
          const auto candidate =
              candidate_for(task, sweeps, {blocks, places, halo, abreast}, multiprocessors);
          if (candidate) candidates.push_back(*candidate);
        }
      }
    }
  }
  return candidates;
}

}  // namespace caffeine::ops::hopper
