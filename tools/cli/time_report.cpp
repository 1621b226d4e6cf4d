#include "cli/time_report.hpp"

#include <glog/logging.h>
#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <array>

#include "core/allocator.hpp"
#include "core/require.hpp"

namespace caffeine::tools {
namespace {

using Stage = PlanStep::Stage;

const char* stage_name(Stage stage) {
  constexpr std::array kNames{"prepare", "forward", "backward", "update"};
  return kNames[static_cast<int>(stage)];
}

// The least time that a step's arithmetic and memory traffic allow, where the rates are known.
std::optional<double> floor_ms(const PlanStep& step, const Execution& execution) {
  constexpr double kH100Flops = 790e12;  // 16-bit
  constexpr double kH100Bytes = 3e12;
  const Precision precision = execution.effective_precision();
  if (!execution.device.is_gpu() || precision == Precision::fp32 || precision == Precision::fp64 ||
      gpu_properties(execution.device).name.find("H100") == std::string::npos) {
    return std::nullopt;
  }
  const double flops = precision == Precision::tf32 ? kH100Flops / 2 : kH100Flops;
  return 1e3 * std::max(step.flops / flops, step.bytes / kH100Bytes);
}

double stage_ms(const PlanReport& profile, Stage stage) {
  double ms = 0;
  for (const PlanStep& step : profile.steps) ms += step.stage == stage ? step.ms : 0;
  return ms;
}

void log_layers(const Net& net, const PlanReport& profile) {
  std::vector<double> forward(net.layers().size());
  std::vector<double> backward(forward.size());
  for (const PlanStep& step : profile.steps) {
    if (step.layer < 0) continue;
    if (step.stage == Stage::forward) forward[step.layer] += step.ms;
    if (step.stage == Stage::backward) backward[step.layer] += step.ms;
  }
  LOG(INFO) << "Average time per layer: ";
  for (size_t i = 0; i < forward.size(); ++i) {
    const std::string& name = net.layer_names()[i];
    LOG(INFO) << fmt::format("{:>10}\tforward: {:g} ms.", name, forward[i]);
    LOG(INFO) << fmt::format("{:>10}\tbackward: {:g} ms.", name, backward[i]);
  }
}

void log_steps(const Net& net, const PlanReport& profile) {
  const auto log_row = [&](const char* stage, const PlanStep& step, std::optional<double> floor) {
    const double per_second = step.ms > 0 ? 1e-6 / step.ms : 0;
    LOG(INFO) << fmt::format("{:>10.4f} {:>9} {:>9.1f} {:>7.1f}  {:<8}  {}{}", step.ms,
                             floor ? fmt::format("{:.4f}", *floor) : "-", step.flops * per_second,
                             step.bytes * per_second, stage,
                             step.layer < 0 ? "" : net.layer_names()[step.layer] + ": ", step.name);
  };
  LOG(INFO) << "Steps of the plan, each run alone:";
  LOG(INFO) << "        ms     floor   GFLOP/s    GB/s  stage     step";
  PlanStep all{.name = "all steps"};
  std::optional<double> all_floors;
  for (const PlanStep& step : profile.steps) {
    const std::optional<double> floor = floor_ms(step, net.execution());
    log_row(stage_name(step.stage), step, floor);
    all.ms += step.ms;
    all.flops += step.flops;
    all.bytes += step.bytes;
    if (floor) all_floors = all_floors.value_or(0) + *floor;
  }
  log_row("", all, all_floors);
}

}  // namespace

void log_timing(const Net& net, const Timing& timing) {
  log_layers(net, timing.profile);
  log_steps(net, timing.profile);
  LOG(INFO) << "Average Forward pass: " << stage_ms(timing.profile, Stage::forward) << " ms.";
  LOG(INFO) << "Average Backward pass: " << stage_ms(timing.profile, Stage::backward) << " ms.";
  LOG(INFO) << "Average Forward-Backward: " << timing.total_ms / timing.iterations << " ms.";
  LOG(INFO) << "Total Time: " << timing.total_ms << " ms.";
  LOG(INFO) << "Median step (" << timing.task << "): " << timing.step_ms << " ms.";
  LOG(INFO) << "Start to first step: " << timing.setup_ms << " ms.";
  LOG(INFO) << "Peak memory: " << describe_bytes(timing.memory.peak_bytes) << ".";
}

std::string timing_as_json(const Net& net, const Timing& timing) {
  const Execution& execution = net.execution();
  const Device device = execution.device;
  google::protobuf::Struct json;
  auto& fields = *json.mutable_fields();
  fields["net"].set_string_value(net.name());
  fields["task"].set_string_value(timing.task);
  fields["device"].set_string_value(device.is_gpu() ? gpu_properties(device).name : "CPU");
  fields["precision"].set_string_value(to_string(execution.effective_precision()));
  fields["plan"].set_string_value(execution.plan == PlanKind::tuned ? "tuned" : "reference");
  if (!net.blobs().empty() && net.blobs()[0]->num_axes() > 0) {
    fields["batch"].set_number_value(static_cast<double>(net.blobs()[0]->shape(0)));
  }
  fields["iterations"].set_number_value(timing.iterations);
  fields["step_ms"].set_number_value(timing.step_ms);
  fields["setup_ms"].set_number_value(timing.setup_ms);
  fields["peak_bytes"].set_number_value(static_cast<double>(timing.memory.peak_bytes));
  fields["held_bytes"].set_number_value(static_cast<double>(timing.memory.bytes));
  fields["arena_bytes"].set_number_value(static_cast<double>(timing.profile.arena_bytes));
  auto& steps = *fields["steps"].mutable_list_value();
  for (const PlanStep& step : timing.profile.steps) {
    auto& entry = *steps.add_values()->mutable_struct_value()->mutable_fields();
    entry["name"].set_string_value(step.name);
    entry["stage"].set_string_value(stage_name(step.stage));
    if (step.layer >= 0) entry["layer"].set_string_value(net.layer_names()[step.layer]);
    entry["ms"].set_number_value(step.ms);
    entry["flops"].set_number_value(step.flops);
    entry["bytes"].set_number_value(step.bytes);
    if (const auto floor = floor_ms(step, execution)) entry["floor_ms"].set_number_value(*floor);
  }
  std::string text;
  const auto status = google::protobuf::util::MessageToJsonString(json, &text);
  require(status.ok(), "the timing cannot be written as JSON: {}", status.ToString());
  return text;
}

}  // namespace caffeine::tools
