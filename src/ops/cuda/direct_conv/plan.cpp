#include "ops/cuda/direct_conv/plan.hpp"

#include <optional>

#include "ops/cuda/tiles/candidates.hpp"
#include "ops/cuda/tiles/sink_view.hpp"

namespace caffeine::ops::direct_conv {
namespace {

using namespace tiles;

constexpr int kBankChunks = 8;  // that shared memory serves at once
constexpr int kWidestTile = 128;

class Planner {
 public:
  Planner(const ConvTask& task, const GpuProperties& gpu)
      : task_(task),
        gpu_(gpu),
        weights_(task.pass == ConvPass::weights),
        flipped_(task.pass == ConvPass::data),
        source_(flipped_ ? task.y : task.x),
        tiled_(flipped_ ? task.x : task.y),
        size_(static_cast<int>(size_of(task.x.type))),
        thin_(!flipped_ && task.real_channels <= kThinChannels && task.dilation[1] == 1),
        paired_(thin_ && size_ == 2),
        channels_(thin_ ? kThinChannels : static_cast<int>(source_.channels())),
        window_width_(static_cast<int>(round_up(task.w.shape[3], paired_ ? 2 : 1))),
        elements_(static_cast<int>(task.w.shape[2]) * window_width_ * channels_) {}

  std::optional<EstimatedPlan> best_for(const Team& team) const {
    const int64_t window_warps = ceil_div(elements_, team.tile.rows);
    if (weights_ && even_workers(window_warps, team.row_warps) < team.row_warps) return {};
    std::optional<EstimatedPlan> best;
    const int most_width = even_workers(tiled_.shape[3], kWidestTile);
    for (const int pixels : weights_ ? std::vector{64, 128, 256, 512} : std::vector{team.rows()}) {
      for (int width = most_width; width >= std::min(most_width, 7);
           width = width == 1 ? 0 : even_workers(tiled_.shape[3], width - 1)) {
        if (width > pixels) continue;
        const int height = even_workers(tiled_.shape[2], pixels / width);
        if (!weights_ && height * width <= pixels - team.tile.rows) continue;
        consider(shape_plan(team, height, width), best);
      }
    }
    return best;
  }

 private:
  int reach(int axis) const {
    return static_cast<int>((task_.w.shape[2 + axis] - 1) * task_.dilation[axis]);
  }
  int lead(int axis) const {
    return static_cast<int>(flipped_ ? reach(axis) - task_.pad[axis] : task_.pad[axis]);
  }

  Tiling make_tiling(int height, int width) const {
    const int64_t across = ceil_div(tiled_.shape[3], width);
    const int64_t down = ceil_div(tiled_.shape[2], height);
    return {static_cast<int>(tiled_.shape[2]),
            static_cast<int>(tiled_.shape[3]),
            height,
            Divisor(width),
            Divisor(across),
            Divisor(down),
            static_cast<int>(tiled_.items() * down * across)};
  }

  // Padded so that a tile's consecutive pixels fall in different banks, from row to row too.
  Patch make_patch(int height, int width) const {
    const int chunks = static_cast<int>(ceil_div(channels_ * size_, kChunkBytes));
    const int pixel_pitch = chunks | (weights_ && size_ == 4 && !thin_ ? 2 : 1);
    const int row_pitch =
        width * pixel_pitch + static_cast<int>(round_up(reach(1) * pixel_pitch, kBankChunks));
    const int copies = paired_ ? 2 : chunks;
    return {{height + reach(0), Divisor((width + reach(1)) * copies), Divisor(copies),
             row_pitch * kChunkBytes, pixel_pitch * kChunkBytes},
            static_cast<int>(source_.shape[2]),
            static_cast<int>(source_.shape[3]),
            lead(0),
            lead(1)};
  }

  Window make_window(const Box& patch) const {
    const int sign = flipped_ ? -1 : 1;
    return {elements_,
            Divisor(channels_),
            Divisor(window_width_),
            Divisor(window_width_ * channels_),
            static_cast<int>(task_.w.shape[2]),
            static_cast<int>(task_.w.shape[3]),
            static_cast<int>(task_.w.channels()),
            flipped_ ? reach(0) * patch.row_bytes + reach(1) * patch.pixel_bytes : 0,
            sign * static_cast<int>(task_.dilation[0]) * patch.row_bytes,
            sign * static_cast<int>(task_.dilation[1]) * patch.pixel_bytes};
  }

  Box make_panel_box(const Panel& panel, int height, int width) const {
    const int chunks = panel.chunks.value();
    if (weights_) {
      return {height, Divisor(width * chunks), panel.chunks, width * panel.pitch, panel.pitch};
    }
    if (thin_) return {.row_chunks = Divisor(paired_ ? 2 * chunks : chunks)};
    return {channels_, Divisor(task_.w.positions() * chunks), panel.chunks, panel.pitch,
            channels_ * panel.pitch};
  }

  Plan shape_plan(const Team& team, int height, int width) const {
    Plan plan{team, make_tiling(height, width), make_patch(height, width)};
    plan.window = make_window(plan.patch.box);
    plan.columns = static_cast<int>(tiled_.channels());
    plan.steps = ceil_div((weights_ ? height * width : elements_) * size_, kStepBytes);
    const int depth = plan.steps * kStepBytes / size_;
    plan.panel = {team.tile.columns, depth, size_, task_.pass != ConvPass::forward};
    plan.panel_box = make_panel_box(plan.panel, height, width);
    plan.row_blocks = weights_ ? ceil_div(elements_, team.rows()) : 1;
    plan.column_blocks = Divisor(ceil_div(plan.columns, team.tile.columns));
    plan.panel_place = round_up((weights_ ? depth : 2 * plan.steps) * sizeof(int), 128);
    plan.patch_place = plan.panel_place + plan.panel.bytes();
    plan.buffer_bytes = plan.patch.bytes() + (weights_ ? plan.panel.bytes() : 0);
    return plan;
  }

  void share_out(Plan& plan, int blocks_a_multiprocessor) const {
    const int workers =
        even_workers(plan.tiling.count, blocks_a_multiprocessor * gpu_.multiprocessors /
                                            (plan.row_blocks * plan.column_blocks.value()));
    plan.workers = Divisor(workers);
    const int buffers = std::min<int>(ceil_div(plan.tiling.count, workers),
                                      weights_ ? kWeightsBuffers : kPatchBuffers);
    const int end = (weights_ ? plan.panel_place : plan.patch_place) + buffers * plan.buffer_bytes;
    // With one drain only, its scratch can lie over the rest.
    plan.scratch_place = weights_ || buffers == 1 ? 0 : round_up(end, 128);
    plan.shared_bytes = std::max(end, plan.scratch_place + scratch_bytes(plan.team));
  }

  void consider(Plan plan, std::optional<EstimatedPlan>& best) const {
    if (plan.steps < 2 * plan.team.depth_warps && plan.team.depth_warps > 1) return;
    for (int together = 1; together <= 4; ++together) {
      share_out(plan, together);
      if (blocks_that_fit(gpu_, plan.team.threads(), plan.shared_bytes) < together) continue;
      const double cycles = estimate(plan, together);
      if (!best || cycles < best->cycles) best = {plan, cycles};
    }
  }

  // Its constants are the cycles that a block alone waits for each tile, as measured on an H100.
  double estimate(const Plan& plan, int most_together) const {
    const Team& team = plan.team;
    const int64_t grid =
        int64_t{plan.workers.value()} * plan.row_blocks * plan.column_blocks.value();
    const double blocks = ceil_div(grid, gpu_.multiprocessors);
    const double together = std::min<double>(blocks, most_together);
    const double tiles = ceil_div(plan.tiling.count, plan.workers.value());
    const double panel = plan.panel.lines * plan.panel.chunks.value() * kChunkBytes;
    const double patch = plan.patch.box.rows * plan.patch.box.row_chunks.value() * kChunkBytes;
    const double staging = (patch + (weights_ ? panel : 0)) / kBytesPerCycle;
    // Four schedulers take whole warps, and one warp alone leaves its scheduler half idle.
    const double turns = std::max<double>(ceil_div(together * team.warps(), 4), 1.5) / together;
    const double multiplying =
        4 * turns * ceil_div(plan.steps, team.depth_warps) * step_cycles(team.tile);
    if (weights_) {
      const double sharing_result = 2.0 * team.rows() * team.tile.columns * 4 / kBytesPerCycle;
      return blocks * (tiles * (multiplying + staging + 900 / together) + drain_cycles(team) +
                       sharing_result);
    }
    const double tile = multiplying + staging / 2 + 600 / together + drain_cycles(team);
    return blocks * (panel / kBytesPerCycle + staging / 2 + tiles * std::max(tile, staging));
  }

  const ConvTask& task_;
  const GpuProperties& gpu_;
  bool weights_;
  bool flipped_;
  const Tensor& source_;
  const Tensor& tiled_;
  int size_;
  bool thin_;
  bool paired_;
  int channels_;  // that are staged
  int window_width_;
  int elements_;
};

}  // namespace

std::vector<EstimatedPlan> make_plans(const ConvTask& task, const GpuProperties& gpu) {
  const Planner planner(task, gpu);
  std::vector<EstimatedPlan> plans;
  for (const TileShape tile : {kTallTile, kSquareTile, kNarrowTile}) {
    if (tile == kNarrowTile && task.pass == ConvPass::weights) continue;
    if (tile == kTallTile && !covers(kActivationSink, task.sink)) continue;
    for (int row_warps = 1; row_warps <= kMostWarps; ++row_warps) {
      for (const int depth_warps : {1, 2, 3, 4, 8}) {
        const Team team{tile, row_warps, depth_warps};
        if (team.warps() > kMostWarps) continue;
        if (const auto plan = planner.best_for(team)) plans.push_back(*plan);
      }
    }
  }
  return plans;
}

}  // namespace caffeine::ops::direct_conv
