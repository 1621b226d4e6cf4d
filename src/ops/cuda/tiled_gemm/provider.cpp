#include "ops/cuda/tiled_gemm/kernel.hpp"
#include "ops/cuda/tiles/candidates.hpp"

namespace caffeine::ops::tiled_gemm {
namespace {

using namespace tiles;

// Longer products are the libraries', unless they have so few rows that they only stream weights.
constexpr double kMostCycles = 30'000;
constexpr int kMostStreamingRows = 32;

// One stage if that fits the budget, else a ring of the deepest that do.
Plan make_plan(const ConvTask& task, const Team& team, int shared_budget) {
  Plan plan{.rows = static_cast<int>(task.result().pixels()),
            .columns = static_cast<int>(task.result().channels()),
            .team = team};
  plan.depth = static_cast<int>(task.x.count() * task.y.channels() / task.result().count());
  const int size = static_cast<int>(size_of(task.x.type));
  const int round = team.depth_warps * kStepBytes / size;
  const int rounds = std::min<int>(ceil_div(plan.depth, round), 64);
  for (plan.stage_depth = rounds * round;; plan.stage_depth -= round) {
    plan.stages = static_cast<int>(ceil_div(plan.depth, plan.stage_depth));
    plan.left = {team.rows(), plan.stage_depth, size, left_is_transposed(task.pass)};
    plan.right = {team.tile.columns, plan.stage_depth, size, right_is_transposed(task.pass)};
    if (plan.shared_bytes() <= shared_budget || plan.stage_depth == round) return plan;
  }
}

double estimate(const Plan& plan, int size, const GpuProperties& gpu) {
  const Team& team = plan.team;
  const double depth_bytes = static_cast<double>(plan.depth) * size;
  const double reading =
      (std::min(plan.rows, team.rows()) + team.tile.columns) * depth_bytes / kBytesPerCycle;
  const double multiplying = team.row_warps * step_cycles(team.tile) * depth_bytes / kStepBytes;
  const int64_t blocks =
      ceil_div(int64_t{plan.row_blocks()} * plan.column_blocks(), gpu.multiprocessors);
  const int64_t waves = ceil_div(blocks, blocks_that_fit(gpu, team.threads(), plan.shared_bytes()));
  return static_cast<double>(blocks) * (reading + multiplying / 2 + drain_cycles(team)) +
         static_cast<double>(waves) * (1500 + 100.0 * plan.stages);
}

void emit(Program& program, const ConvTask& task, const Plan& plan) {
  const bool early = come_early({task.w}, program, task);
  program.add(Step{"tiled GEMM", task.access(),
                   [=](const Stream& stream) { launch(stream, task, plan, early); }, task.flops()});
}

Candidates candidates(const ConvTask& task, const Target& target) {
  if (!task.pointwise() || !uses_tensor_cores(task, target) || !suits_sink_writer(task, target)) {
    return {};
  }
  const GpuProperties& gpu = gpu_properties(target.device);
  const int size = static_cast<int>(size_of(task.x.type));
  // Half of the shared memory is left for the next kernel to start in.
  const int budget = static_cast<int>(gpu.shared_memory_per_block / 2) - 1024;
  Candidates result;
  for (const TileShape tile : {kSmallTile, kLargeTile}) {
    for (int row_warps = 1; row_warps <= kMostWarps; row_warps *= 2) {
      for (const int warps : {kMostWarps, kMostWarps / 2}) {
        if (warps < row_warps) continue;
        const Plan plan = make_plan(task, {tile, row_warps, warps / row_warps}, budget);
        if (plan.team.rows() / 2 >= std::max(plan.rows, tile.rows)) continue;
        if (blocks_that_fit(gpu, plan.team.threads(), plan.shared_bytes()) == 0) continue;
        const double cycles = estimate(plan, size, gpu);
        const bool streams = task.pass != ConvPass::weights && plan.rows <= kMostStreamingRows;
        if (cycles > kMostCycles && !streams) continue;
        result.push_back(
            {name_of(plan.team), cycles, [=](Program& program) { emit(program, task, plan); }});
      }
    }
  }
  return result;
}

const bool registered = register_candidates<candidates>("tiled-gemm", 5);

}  // namespace
}  // namespace caffeine::ops::tiled_gemm
