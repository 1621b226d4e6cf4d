#include <fmt/core.h>

#include "ops/cuda/depthwise/plan.hpp"
#include "ops/cuda/tiles/candidates.hpp"
#include "ops/cuda/tiles/partials.hpp"
#include "ops/cuda/tiles/sink_view.hpp"

namespace caffeine::ops::depthwise {
namespace {

using namespace tiles;

bool is_suitable(const ConvTask& task, const Target& target) {
  const bool chooses_pivot = task.pass == ConvPass::forward && !task.sink.addend && !task.sink.relu;
  return task.depthwise() && task.w.shape[2] == kSide && task.w.shape[3] == kSide &&
         task.dilation == Shape{1, 1} &&
         (task.stride == Shape{1, 1} || task.stride == Shape{2, 2}) &&
         suits_sink_writer(task, target, chooses_pivot);
}

int64_t tiled_size(const ConvTask& task, int axis) {
  if (task.pass != ConvPass::data) return task.y.shape[2 + axis];
  if (task.stride[axis] == 1) return task.x.shape[2 + axis];
  const int64_t size = task.x.shape[2 + axis] - first_pair_start(task.pad[axis]);
  return axis == 0 ? ceil_div(size, 2) : size;
}

Plan make_plan(const ConvTask& task, const GpuProperties& gpu, int strip_rows) {
  const int64_t packs = task.x.channels() * size_of(task.x.type) / kThreadBytes;
  Plan plan{.lanes = even_workers(packs, kWarpThreads)};
  plan.channel_blocks = static_cast<int>(ceil_div(packs, plan.lanes));
  plan.rows = static_cast<int>(tiled_size(task, 0));
  plan.strip_rows = strip_rows;
  plan.across = Divisor(ceil_div(tiled_size(task, 1), kStripWidth));
  plan.down = Divisor(ceil_div(plan.rows, strip_rows));
  plan.strips = static_cast<int>(task.x.items() * plan.down.value() * plan.across.value());
  const bool fills_gpu = plan.strips * packs >= int64_t{gpu.multiprocessors} * kMostThreads;
  const int threads = fills_gpu ? kMostThreads : kMostThreads / 2;
  plan.slots = threads / plan.lanes;
  plan.workers =
      even_workers(ceil_div(plan.strips, plan.slots),
                   gpu.multiprocessors * blocks_that_fit(gpu, threads, 0) / plan.channel_blocks);
  return plan;
}

// In the time of one row. A strip takes a few rows to get going.
double estimate(const Plan& plan) {
  return static_cast<double>(ceil_div(plan.strips, plan.workers * plan.slots)) *
         (plan.strip_rows + 2);
}

void emit(Program& program, const ConvTask& task, const Plan& plan) {
  if (task.pass != ConvPass::weights) {
    const bool early = come_early({task.w, task.sink.bias, task.sink.center}, program, task);
    program.add(Step{"depthwise convolution", task.access(),
                     [=](const Stream& stream) { launch_convolution(stream, task, plan, early); },
                     task.flops()});
    return;
  }
  const Tensor partials = make_partials(program, plan.workers, task.w, 1);
  program.add(Step{"depthwise convolution",
                   {{task.x, task.y}, {partials}},
                   [=](const Stream& stream) { launch_weights(stream, task, plan, partials); },
                   task.flops()});
  add_up_partials(program, partials, task.w);
}

Candidates candidates(const ConvTask& task, const Target& target) {
  if (!is_suitable(task, target)) return {};
  const GpuProperties& gpu = gpu_properties(target.device);
  const int64_t rows = tiled_size(task, 0);
  Candidates result;
  for (int most = 128; most >= 1; most /= 2) {
    if (most / 2 >= rows) continue;
    const Plan plan = make_plan(task, gpu, even_workers(rows, most));
    result.push_back({fmt::format("rows {}", plan.strip_rows), estimate(plan),
                      [=](Program& program) { emit(program, task, plan); }});
  }
  return result;
}

const bool registered = register_candidates<candidates>("depthwise", 15);

}  // namespace
}  // namespace caffeine::ops::depthwise
