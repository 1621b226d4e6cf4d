#include "cli/model.hpp"

#include <glog/logging.h>

#include "common/execution_flags.hpp"
#include "common/program.hpp"
#include "core/require.hpp"
#include "solver/preflight.hpp"
#include "solver/solver_nets.hpp"

DEFINE_string(model, "", "the net's prototxt");
DEFINE_string(weights, "", "train, test: a comma list of .caffemodel files; later ones win");
DEFINE_string(phase, "TRAIN", "time, inspect, check: TRAIN (default) or TEST");
DEFINE_int32(level, 0, "the net's level, for include and exclude rules");
DEFINE_string(stage, "", "a comma list of the net's stages, for include and exclude rules");
DEFINE_int32(iterations, 50, "test, time: the number of batches (default 50)");
DEFINE_int32(batch, 0, "test, time, inspect: the batch size, in place of the net's own");
DEFINE_bool(update, false, "time, inspect: the whole training step, with an SGD update");

namespace caffeine::tools {
namespace {

// Inputs whose first axis differs from the first input's, such as a table, are no batches.
void set_batch(NetParameter& net, int batch) {
  std::optional<int64_t> old_batch;
  bool changed = false;
  const auto set_shapes = [&](auto& shapes) {
    for (caffe::BlobShape& shape : shapes) {
      if (shape.dim().empty()) continue;
      if (!old_batch) old_batch = shape.dim(0);
      if (shape.dim(0) == *old_batch) shape.set_dim(0, batch);
      changed = true;
    }
  };
  const auto set_size = [&](auto* source) {
    source->set_batch_size(batch);
    changed = true;
  };
  for (LayerParameter& layer : *net.mutable_layer()) {
    if (layer.has_input_param()) set_shapes(*layer.mutable_input_param()->mutable_shape());
    if (layer.has_dummy_data_param())
      set_shapes(*layer.mutable_dummy_data_param()->mutable_shape());
    if (layer.has_data_param()) set_size(layer.mutable_data_param());
    if (layer.has_image_data_param()) set_size(layer.mutable_image_data_param());
    if (layer.has_hdf5_data_param()) set_size(layer.mutable_hdf5_data_param());
    if (layer.has_memory_data_param()) set_size(layer.mutable_memory_data_param());
    if (layer.has_window_data_param()) set_size(layer.mutable_window_data_param());
  }
  require(changed, "--batch: {} has no input shape or batch_size to change", FLAGS_model);
}

}  // namespace

Phase phase_from_flags() {
  Phase phase;
  require(caffe::Phase_Parse(FLAGS_phase, &phase), "--phase is \"{}\"; expected TRAIN or TEST",
          FLAGS_phase);
  require(phase == TRAIN || !FLAGS_update, "--update trains, so it excludes --phase TEST");
  return phase;
}

int iterations_from_flags() {
  require(FLAGS_iterations > 0, "--iterations is {}; expected at least 1", FLAGS_iterations);
  return FLAGS_iterations;
}

NetDefinition model_from_flags(Phase phase) {
  require(!FLAGS_model.empty(), "--model is missing; expected a net's prototxt");
  NetDefinition model = ReadNet(FLAGS_model);
  caffe::NetState& state = *model.param.mutable_state();
  state.set_phase(phase);
  if (given("level")) state.set_level(FLAGS_level);
  for (const std::string& stage : split_list(FLAGS_stage)) state.add_stage(stage);
  if (given("batch")) {
    require(FLAGS_batch > 0, "--batch is {}; expected at least 1", FLAGS_batch);
    set_batch(model.param, FLAGS_batch);
  }
  return model;
}

NetOptions net_options_from_flags(Phase phase) {
  return {.execution = execution_from_flags(),
          .keep = std::vector<std::string>{},
          .forward_only = phase == TEST};
}

SolverParameter update_rule() {
  SolverParameter rule;
  rule.set_lr_policy("fixed");
  // It costs the same as any other rate, and an untrained net cannot diverge on its one batch.
  rule.set_base_lr(1e-10F);
  rule.set_momentum(0.9F);
  rule.set_weight_decay(5e-4F);
  return rule;
}

void load_all_weights(Net& net) {
  const std::vector<std::string> weights = split_list(FLAGS_weights);
  require(!weights.empty(), "--weights is missing; expected a .caffemodel");
  const std::vector<std::string> missing = load_weights(net, weights);
  require(missing.empty(), "{} has no weights for these layers of {}: {}", FLAGS_weights,
          FLAGS_model, quoted_names(missing));
}

void warn_of_inputs(const Net& net) {
  for (const int blob : net.input_blob_indices()) {
    LOG(WARNING) << "Nothing fills the input \"" << net.blob_names()[blob]
                 << "\", so it is all zeros; the net needs a data layer";
  }
}

}  // namespace caffeine::tools
