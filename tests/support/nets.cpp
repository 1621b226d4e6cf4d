#include "support/nets.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "net/net_impl.hpp"
#include "solver/trainer.hpp"

namespace caffeine::test {
namespace {

template <class Action>
void for_parameters(const Net& net, Action action) {
  for (size_t layer = 0; layer < net.layers().size(); ++layer) {
    const auto& blobs = net.layers()[layer]->blobs();
    for (size_t i = 0; i < blobs.size(); ++i) {
      action("parameter " + net.layer_names()[layer] + "/" + std::to_string(i), *blobs[i]);
    }
  }
}

}  // namespace

Values normal_values(int64_t count, uint64_t seed, double mean, double deviation) {
  std::mt19937_64 random(seed);
  std::normal_distribution<double> normal(mean, deviation);
  Values values(count);
  for (double& value : values) value = static_cast<float>(normal(random));
  return values;
}

std::unique_ptr<Net> make_net(const std::string& text, NetOptions options) {
  NetDefinition definition = ParseNet(text, "net.prototxt");
  if (!definition.param.has_state()) definition.param.mutable_state()->set_phase(TRAIN);
  if (!options.execution.seed) options.execution.seed = 7;
  return std::make_unique<Net>(definition, options);
}

NetOptions fused(const Execution& execution) { return {execution, std::vector<std::string>{}}; }

void fuse_eagerly(Net& net) { net.impl().setting.target.fuses_eagerly = true; }

void fill_inputs(Net& net, uint64_t seed) {
  for (const int index : net.input_blob_indices()) {
    Blob& blob = *net.blobs()[index];
    Values values = normal_values(blob.count(), seed * 100 + index);
    if (const auto classes = net.label_classes(net.blob_names()[index])) {
      for (double& value : values) value = std::fmod(std::floor(std::abs(value) * 1e4), *classes);
    }
    blob.set_data_values(values);
  }
}

void perturb_parameters(Net& net, uint64_t seed) {
  for (const auto& layer : net.layers()) {
    for (size_t i = 0; i < layer->blobs().size(); ++i) {
      Blob& blob = *layer->blobs()[i];
      if (blob.num_axes() > 1 && layer->type() != "Scale" && layer->type() != "Bias") continue;
      Values values = blob.data_values();
      const Values noise = normal_values(blob.count(), ++seed, 0, 0.2);
      const double base = layer->type() == "BatchNorm" && i > 0 ? 2 : 0;
      for (size_t j = 0; j < values.size(); ++j)
        values[j] = static_cast<float>(values[j] + base + noise[j]);
      blob.set_data_values(values);
    }
  }
}

double conformance_error(const Values& got, const Values& want) {
  if (got.size() != want.size()) return HUGE_VAL;
  double error = 0;
  double largest = 0;
  for (size_t i = 0; i < want.size(); ++i) {
    if (!std::isfinite(got[i] - want[i])) return HUGE_VAL;
    error = std::max(error, std::abs(got[i] - want[i]));
    largest = std::max(largest, std::abs(want[i]));
  }
  return error / (1e-4 * largest + 1e-5);
}

double relative_error(const Values& got, const Values& want) {
  double error = 0;
  double norm = 0;
  for (size_t i = 0; i < want.size(); ++i) {
    error += (got.at(i) - want[i]) * (got[i] - want[i]);
    norm += want[i] * want[i];
  }
  return error == 0 ? 0 : std::sqrt(error / norm);
}

std::map<std::string, Values> pass_results(Net& net, bool inner) {
  for (const int index : net.output_blob_indices()) {
    Blob& output = *net.blobs()[index];
    if (net.blob_loss_weights()[index] == 0)
      output.set_diff_values(normal_values(output.count(), index, 0, 0.1));
  }
  net.ClearParamDiffs();
  std::map<std::string, Values> results{{"loss", {net.ForwardBackward()}}};
  for_parameters(
      net, [&](const std::string& name, const Blob& blob) { results[name] = blob.diff_values(); });
  for (int index = 0; index < std::ssize(net.blobs()); ++index) {
    const bool outer = std::ranges::count(net.input_blob_indices(), index) +
                           std::ranges::count(net.output_blob_indices(), index) >
                       0;
    if (!inner && !outer) continue;
    results["data " + net.blob_names()[index]] = net.blobs()[index]->data_values();
    results["diff " + net.blob_names()[index]] = net.blobs()[index]->diff_values();
  }
  return results;
}

std::map<std::string, Values> trained_parameters(Net& net, int steps, const std::string& solver) {
  Trainer trainer(
      net,
      ParseSolver("base_lr: 0.01 lr_policy: 'fixed' momentum: 0.9 weight_decay: 0.01 " + solver));
  for (int step = 0; step < steps; ++step) trainer.step();
  std::map<std::string, Values> results{{"loss", {trainer.progress().loss}}};
  for_parameters(
      net, [&](const std::string& name, const Blob& blob) { results[name] = blob.data_values(); });
  return results;
}

void expect_conformant(const std::map<std::string, Values>& got,
                       const std::map<std::string, Values>& want) {
  ASSERT_FALSE(got.empty());
  for (const auto& [name, values] : got)
    EXPECT_LE(conformance_error(values, want.at(name)), 1) << name;
}

Values all_gradients(const std::map<std::string, Values>& results) {
  Values all;
  for (const auto& [name, values] : results) {
    if (name.starts_with("parameter")) all.insert(all.end(), values.begin(), values.end());
  }
  return all;
}

std::string source_path(const std::string& relative) {
  const char* moved = std::getenv("CAFFEINE_SOURCE_DIR");
  return std::string(moved != nullptr ? moved : CAFFEINE_SOURCE_DIR) + "/" + relative;
}

}  // namespace caffeine::test
