#include <glog/logging.h>

#include <algorithm>
#include <chrono>
#include <ctime>
#include <random>
#include <set>

#include "caffeine/filler.hpp"
#include "cli/commands.hpp"
#include "cli/model.hpp"
#include "cli/time_report.hpp"
#include "core/random.hpp"
#include "core/require.hpp"
#include "solver/preflight.hpp"
#include "solver/trainer.hpp"

DEFINE_bool(json, false, "time: also print the results as one JSON object on stdout");

namespace caffeine::tools {
namespace {

using Clock = std::chrono::steady_clock;
constexpr int kGroups = 5;
constexpr double kShortestGroupMs = 100;

// Until this runs, the process has done nothing but load its libraries on this thread.
const Clock::time_point kProcessStart = [] {
  timespec used{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return Clock::now() - std::chrono::seconds(used.tv_sec) - std::chrono::nanoseconds(used.tv_nsec);
}();

double ms_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

// Removes loss and Accuracy layers, and those that read their tops.
NetDefinition without_losses(const NetDefinition& model) {
  NetDefinition kept = model;
  kept.param.clear_layer();
  kept.lines.clear();
  std::set<std::string> removed;
  for (int i = 0; i < model.param.layer_size(); ++i) {
    const LayerParameter& layer = model.param.layer(i);
    if (layer.type().ends_with("Loss") || layer.type() == "Accuracy" ||
        std::ranges::any_of(layer.bottom(),
                            [&](const auto& name) { return removed.contains(name); })) {
      removed.insert(layer.top().begin(), layer.top().end());
      continue;
    }
    for (const std::string& top : layer.top()) removed.erase(top);
    *kept.param.add_layer() = layer;
    if (i < std::ssize(model.lines)) kept.lines.push_back(model.lines[i]);
  }
  return kept;
}

void fill_input(Net& net, int index) {
  Blob& input = *net.blobs()[index];
  input.data().write(Device::cpu());  // fails with the bytes that it needs, unlike a vector
  const uint64_t seed = derive_seed(~*net.execution().seed, index);
  const std::optional<int64_t> classes = net.label_classes(net.blob_names()[index]);
  if (!classes) {
    FillerParameter normal;
    normal.set_type("gaussian");
    return Fill(normal, input, seed);
  }
  std::mt19937_64 random(seed);
  std::vector<double> labels(input.count());
  for (double& label : labels) label = static_cast<double>(random() % *classes);
  input.set_data_values(labels);
}

void fill_inputs(Net& net) {
  for (const int index : net.input_blob_indices()) {
    at(fmt::format("input \"{}\", of {}", net.blob_names()[index],
                   to_string(net.blobs()[index]->shape())),
       [&] { fill_input(net, index); });
  }
}

// Mean 0 and variance 1, without which stored statistics would make activations overflow.
void fill_statistics(Net& net) {
  FillerParameter one;
  one.set_value(1);
  for (const auto& layer : net.layers()) {
    if (!lacks_statistics(*layer)) continue;
    Fill(one, *layer->blobs()[1], 0);
    Fill(one, *layer->blobs()[2], 0);
  }
}

// What is timed: inference, both passes, or a whole training step.
class Workload {
 public:
  explicit Workload(Net& net) : net_(net) {
    if (FLAGS_update) trainer_.emplace(net, update_rule());
  }

  const char* task() const {
    return trainer_ ? "train" : net_.phase() == TRAIN ? "forward-backward" : "infer";
  }

  // The mean time of steps run back to back.
  double ms_per_step(int steps) {
    const Clock::time_point start = Clock::now();
    for (int i = 0; i < steps; ++i) step();
    net_.Synchronize();
    return ms_since(start) / steps;
  }

  // A blocked or skipped update takes less time than a real one.
  void require_updates(int steps) {
    if (!trainer_) return;
    const Trainer::Progress progress = trainer_->progress();
    LOG_IF(WARNING,
           net_.execution().precision == Precision::fp16 && progress.steps_since_overflow < steps)
        << "Some timed steps may have skipped their update after an fp16 overflow";
  }

  PlanReport profile(int repeats) {
    return trainer_ ? trainer_->profile(repeats) : net_.Profile(repeats);
  }

 private:
  void step() {
    if (trainer_) return trainer_->step();
    net_.Forward();
    if (net_.phase() == TRAIN) net_.Backward();
  }

  Net& net_;
  std::optional<Trainer> trainer_;
};

void time_groups(Workload& workload, Timing& timing) {
  const int groups = std::min(kGroups, timing.iterations);
  std::vector<double> means;
  for (int group = 1, done = 0; group <= groups; ++group) {
    const int steps = static_cast<int>(int64_t{timing.iterations} * group / groups) - done;
    means.push_back(workload.ms_per_step(steps));
    timing.total_ms += steps * means.back();
    done += steps;
    LOG(INFO) << "Iteration: " << done << " forward-backward time: " << means.back() << " ms.";
  }
  std::ranges::sort(means);
  timing.step_ms = (means[(groups - 1) / 2] + means[groups / 2]) / 2;
}

}  // namespace

int time_command(const Arguments& /*arguments*/) {
  const Phase phase = phase_from_flags();
  Timing timing{.iterations = iterations_from_flags()};
  const NetDefinition model = model_from_flags(phase);
  NetOptions options = net_options_from_flags(phase);
  options.constant_inputs = true;
  Net net(phase == TEST ? without_losses(model) : model, options);
  LOG(INFO) << "Using " << describe(net.execution());
  fill_inputs(net);
  fill_statistics(net);

  Workload workload(net);
  timing.task = workload.task();
  workload.ms_per_step(1);
  timing.setup_ms = ms_since(kProcessStart);
  workload.ms_per_step(2);
  if (!given("iterations")) {
    const auto per_group =
        static_cast<int>(kShortestGroupMs / std::max(workload.ms_per_step(2), 1e-3));
    timing.iterations = std::max(timing.iterations, kGroups * per_group);
  }

  LOG(INFO) << "*** Benchmark begins ***";
  LOG(INFO) << "Testing for " << timing.iterations << " iterations.";
  time_groups(workload, timing);
  workload.require_updates(timing.iterations);
  timing.memory = memory_use(net.execution().device);
  timing.profile =
      workload.profile(std::clamp(static_cast<int>(200 / std::max(timing.step_ms, 1.0)), 1, 5));
  log_timing(net, timing);
  LOG(INFO) << "*** Benchmark ends ***";
  LOG_IF(WARNING, phase == TRAIN && std::ranges::none_of(timing.profile.steps,
                                                         [](const PlanStep& step) {
                                                           return step.stage ==
                                                                  PlanStep::Stage::backward;
                                                         }))
      << model.file << " has no loss to learn from, so no backward pass was timed";
  if (FLAGS_json) fmt::print("{}\n", timing_as_json(net, timing));
  return 0;
}

}  // namespace caffeine::tools
