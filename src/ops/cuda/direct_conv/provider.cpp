#include <fmt/core.h>

#include "ops/cuda/direct_conv/plan.hpp"
#include "ops/cuda/tiles/candidates.hpp"
#include "ops/cuda/tiles/partials.hpp"
#include "ops/cuda/tiles/sink_view.hpp"

namespace caffeine::ops::direct_conv {
namespace {

using namespace tiles;

// With more channels it can win only where latency decides.
constexpr int kFewChannels = 64;
constexpr double kFewFlops = 1e9;
// Nothing larger fits shared memory, and with these the sizes of a plan fit an int.
constexpr int64_t kMostWindowElements = 8192;
constexpr int64_t kMostReach = 64;

bool is_suitable(const ConvTask& task) {
  for (const int axis : {0, 1}) {
    if (task.stride[axis] != 1 || task.w.shape[2 + axis] * task.dilation[axis] > kMostReach) {
      return false;
    }
  }
  const Tensor& source = task.pass == ConvPass::data ? task.y : task.x;
  return task.groups == 1 && task.x.positions() > 1 &&
         task.w.positions() * source.channels() <= kMostWindowElements &&
         (task.x.channels() <= kFewChannels || (task.flops() <= kFewFlops && !task.pointwise()));
}

void emit(Program& program, const ConvTask& task, const Plan& plan) {
  if (task.pass != ConvPass::weights) {
    const bool early = come_early({task.w}, program, task);
    program.add(Step{"direct convolution", task.access(),
                     [=](const Stream& stream) { launch_convolution(stream, task, plan, early); },
                     task.flops()});
    return;
  }
  const Tensor partials =
      make_partials(program, plan.workers.value(), task.w, plan.window.channels.value());
  program.add(Step{"direct convolution",
                   {{task.x, task.y}, {partials}},
                   [=](const Stream& stream) { launch_weights(stream, task, plan, partials); },
                   task.flops()});
  add_up_partials(program, partials, task.w);
}

Candidates candidates(const ConvTask& task, const Target& target) {
  if (!is_suitable(task) || !uses_tensor_cores(task, target) || !suits_sink_writer(task, target)) {
    return {};
  }
  Candidates result;
  for (const EstimatedPlan& each : make_plans(task, gpu_properties(target.device))) {
    const Plan& plan = each.plan;
    result.push_back(
        {fmt::format("{} tiles {}x{} workers {}", name_of(plan.team), plan.tiling.height,
                     plan.tiling.width.value(), plan.workers.value()),
         each.cycles, [task, plan](Program& program) { emit(program, task, plan); }});
  }
  return result;
}

const bool registered = register_candidates<candidates>("direct", 4);

}  // namespace
}  // namespace caffeine::ops::direct_conv
