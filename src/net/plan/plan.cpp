#include "net/plan/plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/allocator.hpp"
#include "core/require.hpp"
#include "net/plan/lower.hpp"

namespace caffeine {
namespace {

double bytes_moved(const Access& access) {
  double bytes = 0;
  for (const auto* tensors : {&access.reads, &access.writes}) {
    for (const Tensor& tensor : *tensors) {
      // A parameter that is written is also read.
      const bool updated = tensors == &access.writes && tensor.buffer->storage != nullptr &&
                           access.writes.size() > 2;
      if (!tensor.buffer->scratch) bytes += static_cast<double>(tensor.bytes()) * (updated ? 2 : 1);
    }
  }
  return bytes;
}

// Data is read and written once, however often a Filter has the pass repeated.
void guard_against_repeats(const Model& model, Program& program) {
  for (Step& step : program.steps()) {
    if (!step.on_host || step.layer < 0 || step.stage != Stage::forward) continue;
    const Model::Entry& entry = model.entries[step.layer];
    if (!entry.bottoms.empty() && !entry.tops.empty()) continue;
    step.run = [&model, layer = step.layer, run = step.run](const Stream& stream) {
      if (layer >= model.layers_done) run(stream);
    };
  }
}

}  // namespace

Plan::Plan(const Model& model, const PlanSetting& setting, const Blob& status, UpdateHook* update)
    : model_(model),
      input_shapes_(model.input_shapes()),
      graph_(graph::build(model, !model.options.forward_only)) {
  const Target& target = setting.target;
  if (target.tuned) graph::fuse(graph_);
  if (target.tuned && target.wide() == DType::f32) {
    graph::fuse_normalized_pointwise(graph_, target);
    graph::merge_siblings(graph_);
    graph::fuse_normalized_depthwise(graph_, target);
  }
  graph::choose_formats(graph_, target);
  if (target.tuned) graph::merge_concats(graph_);
  try {
    Lowered lowered = lower(model, graph_, target, status, setting.random.blob(), update);
    if (!model.filters.empty()) guard_against_repeats(model, lowered.program);
    via_diffs_ = lowered.via_diffs;
    writes_status_ = std::ranges::any_of(lowered.program.steps(), [&](const Step& step) {
      return std::ranges::any_of(
          step.access.writes, [&](const Tensor& t) { return t.buffer->storage == &status.data(); });
    });
    executor_ =
        std::make_unique<Executor>(std::move(lowered.program), setting.stream, setting.arena);
    for (const Tensor& weights : lowered.maintained) executor_->maintains_copies_of(weights);
  } catch (const OutOfMemory& error) {
    explain(error);
  }
}

void Plan::run(Stage first, Stage last) {
  try {
    executor_->run(first, last);
  } catch (const OutOfMemory& error) {
    explain(error);
  }
}

void Plan::explain(const OutOfMemory& error) const {
  const graph::Value& largest = *std::ranges::max_element(
      graph_.values, {}, [](const graph::Value& v) { return element_count(v.shape); });
  const Model::Entry* owner = nullptr;
  const Blob* weights = nullptr;
  for (const Model::Entry& entry : model_.entries) {
    for (const auto& blob : entry.param_blobs) {
      if (blob->count() <= (weights != nullptr ? weights->count() : element_count(largest.shape)))
        continue;
      std::tie(owner, weights) = std::pair(&entry, blob.get());
    }
  }
  if (weights != nullptr) {
    throw OutOfMemory(fmt::format("{}; the largest blob is a parameter of {}, in {}", error.what(),
                                  to_string(weights->shape()), owner->location),
                      error.needed_bytes(), error.available_bytes());
  }
  std::string message = fmt::format("{}; the largest blob is \"{}\", of {}", error.what(),
                                    largest.name, to_string(largest.shape));
  // Nearly all of a plan's memory is in proportion to the batch; a tenth is left for the rest.
  const int64_t batch = largest.shape.empty() ? 1 : largest.shape[0];
  const double share = 0.9 * static_cast<double>(error.available_bytes()) /
                       static_cast<double>(error.needed_bytes());
  const auto most =
      static_cast<int64_t>(static_cast<double>(batch) * std::min(share, 0.5 + share / 2));
  if (most >= 1 && most < batch) {
    const int64_t passes = ceil_div(batch, most);
    message += fmt::format(
        "; a batch size of {} in place of {} should fit, with iter_size {} to train as before",
        batch / passes, batch, passes);
  }
  throw OutOfMemory(message, error.needed_bytes(), error.available_bytes());
}

std::string Plan::describe_graph() const {
  const Execution& execution = model_.options.execution;
  std::string text = fmt::format(
      "{} plan for {} in {}: {} ops, {} steps, {} of working memory\n",
      execution.plan == PlanKind::tuned ? "Tuned" : "Reference", execution.device.name(),
      to_string(execution.effective_precision()), graph_.nodes.size(),
      executor_->program().steps().size(), describe_bytes(executor_->arena_bytes()));
  for (const graph::Node& node : graph_.nodes) {
    std::vector<std::string> layers;
    for (const int layer : node.layers) layers.push_back(model_.layer_names[layer]);
    text += fmt::format("  {}: {}", fmt::join(layers, ", "), node.op->name());
    for (const int output : node.outputs) {
      const graph::Value& value = graph_.values[output];
      text +=
          fmt::format(" -> {} ({})", value.name, describe(make_tensor(value.shape, value.format)));
      if (value.parent >= 0) text += fmt::format(" inside {}", graph_.values[value.parent].name);
    }
    text += '\n';
  }
  return text;
}

PlanReport Plan::report(int repeats) {
  const std::vector<Step>& steps = executor_->program().steps();
  const std::vector<double> ms =
      repeats > 0 ? executor_->time_steps(repeats) : std::vector<double>(steps.size());
  PlanReport report{.text = describe_graph(), .arena_bytes = executor_->arena_bytes()};
  for (size_t i = 0; i < steps.size(); ++i) {
    const Step& step = steps[i];
    report.steps.push_back({static_cast<PlanStep::Stage>(step.stage), step.layer, step.name,
                            step.flops, bytes_moved(step.access), ms[i]});
  }
  return report;
}

}  // namespace caffeine
