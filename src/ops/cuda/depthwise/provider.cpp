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
  return task.depthwise() &&
         takes_window({task.w.shape[2], task.w.shape[3]}, task.stride, task.dilation) &&
         suits_sink_writer(task, target, chooses_pivot);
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
  Candidates result;
  for (int most = kMostStripRows; most >= 1; most /= 2) {
    const Plan plan = make_plan(task, gpu, kPlainBlocks, most);
    if (most / 2 >= plan.rows) continue;
    result.push_back({fmt::format("rows {}", plan.strip_rows), estimate(plan),
                      [=](Program& program) { emit(program, task, plan); }});
  }
  return result;
}

const bool registered = register_candidates<candidates>("depthwise", 15);

}  // namespace
}  // namespace caffeine::ops::depthwise
