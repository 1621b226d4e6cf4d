#include "ops/cuda/depthwise/plan.hpp"

#include "ops/cuda/tiles/candidates.hpp"

namespace caffeine::ops::depthwise {
namespace {

using namespace tiles;

int64_t tiled_size(const ConvTask& task, int axis) {
  if (task.pass != ConvPass::data) return task.y.shape[2 + axis];
  if (task.stride[axis] == 1) return task.x.shape[2 + axis];
  const int64_t size = task.x.shape[2 + axis] - first_pair_start(task.pad[axis]);
  return axis == 0 ? ceil_div(size, 2) : size;
}

}  // namespace

Plan make_plan(const ConvTask& task, const GpuProperties& gpu, Blocks blocks, int64_t most_rows) {
  const int64_t packs = task.x.channels() * size_of(task.x.type) / kThreadBytes;
  Plan plan{.lanes = even_workers(packs, kWarpThreads)};
  plan.channel_blocks = static_cast<int>(ceil_div(packs, plan.lanes));
  plan.rows = static_cast<int>(tiled_size(task, 0));
  plan.strip_rows = even_workers(plan.rows, most_rows);
  plan.across = Divisor(ceil_div(tiled_size(task, 1), kStripWidth));
  plan.down = Divisor(ceil_div(plan.rows, plan.strip_rows));
  plan.strips = static_cast<int>(task.x.items() * plan.down.value() * plan.across.value());
  const bool fills_gpu = plan.strips * packs >= int64_t{gpu.multiprocessors} * blocks.threads;
  const int threads = fills_gpu ? blocks.threads : blocks.threads / 2;
  plan.slots = threads / plan.lanes;
  plan.workers = even_workers(
      ceil_div(plan.strips, plan.slots),
      gpu.multiprocessors * blocks.together * (blocks.threads / threads) / plan.channel_blocks);
  return plan;
}

// A strip takes a few rows to get going.
double estimate(const Plan& plan) {
  return static_cast<double>(ceil_div(plan.strips, plan.workers * plan.slots)) *
         (plan.strip_rows + 3);
}

}  // namespace caffeine::ops::depthwise
