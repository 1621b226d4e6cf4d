#include "cli/model.hpp"

#include <glog/logging.h>

#include "common/execution_flags.hpp"
#include "common/program.hpp"
#include "core/require.hpp"
#include "solver/preflight.hpp"
#include "solver/solver_nets.hpp"
#include "solver/tester.hpp"

DEFINE_string(model, "", "the net's prototxt");
DEFINE_string(weights, "", "train, test: a comma list of .caffemodel files; later ones win");
DEFINE_string(phase, "TRAIN", "time, inspect, check: TRAIN (default) or TEST");
DEFINE_int32(level, 0, "the net's level, for include and exclude rules");
DEFINE_string(stage, "", "a comma list of the net's stages, for include and exclude rules");
DEFINE_int32(iterations, 50, "test, time: the number of batches (default 50)");
DEFINE_int32(batch, 0, "test, time, inspect: the batch size, in place of the net's own");
DEFINE_bool(update, false, "time, inspect: the whole training step, with an SGD update");

namespace caffeine::tools {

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
    require(set_batch(model.param, FLAGS_batch),
            "--batch: {} has no input shape or batch_size to change", FLAGS_model);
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
