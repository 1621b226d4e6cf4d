#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "cli/commands.hpp"
#include "cli/model.hpp"
#include "core/allocator.hpp"
#include "solver/preflight.hpp"
#include "solver/trainer.hpp"

namespace caffeine::tools {
namespace {

using Row = std::array<std::string, 5>;

Row describe_layer(const Net& net, int index) {
  const Layer& layer = *net.layers()[index];
  const LayerParameter& param = layer.layer_param();
  std::vector<std::string> tops;
  for (const Blob* top : net.top_vecs()[index]) {
    const int t = static_cast<int>(tops.size());
    tops.push_back((t < param.top_size() ? param.top(t) + " " : "") + to_string(top->shape()));
  }
  std::vector<std::string> parameters;
  for (const auto& blob : layer.blobs()) parameters.push_back(to_string(blob->shape()));
  const auto list = [](const auto& items) { return fmt::format("{}", fmt::join(items, ", ")); };
  return {param.name(), param.type(), list(param.bottom()), list(tops), list(parameters)};
}

void print_layers(const Net& net) {
  std::vector<Row> rows{{"Layer", "Type", "Bottoms", "Tops", "Parameters"}};
  for (int i = 0; i < std::ssize(net.layers()); ++i) rows.push_back(describe_layer(net, i));
  constexpr size_t kWidest = 40;
  std::array<size_t, 4> widths{};
  for (const Row& row : rows) {
    for (size_t i = 0; i < widths.size(); ++i)
      widths[i] = std::clamp(row[i].size(), widths[i], kWidest);
  }
  for (const Row& row : rows) {
    for (size_t i = 0; i < widths.size(); ++i) fmt::print("{:<{}}  ", row[i], widths[i]);
    fmt::print("{}\n", row.back());
  }
}

}  // namespace

int inspect_command(const Arguments& /*arguments*/) {
  const Phase phase = phase_from_flags();
  Net net(model_from_flags(phase), net_options_from_flags(phase));
  fmt::print("Net \"{}\", phase {}\n\n", net.name(), caffe::Phase_Name(phase));
  print_layers(net);
  int64_t parameters = 0;
  for (const Blob* blob : net.learnable_params()) parameters += blob->count();
  fmt::print("\n{} layers, {} parameters ({})\n", net.layers().size(), parameters,
             describe_bytes(parameters * size_of(net.execution().blob_type())));

  const PlanReport plan =
      FLAGS_update ? Trainer(net, update_rule()).describe_plan() : net.DescribePlan();
  double flops = 0;
  for (const PlanStep& step : plan.steps) flops += step.flops;
  Execution execution = net.execution();
  execution.seed.reset();
  fmt::print("\nPlan for {}: {} steps, {:.3g} GFLOP, an arena of {}\n\n{}\n", describe(execution),
             plan.steps.size(), flops / 1e9, describe_bytes(plan.arena_bytes), plan.text);
  return 0;
}

}  // namespace caffeine::tools
