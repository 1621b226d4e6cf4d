#include <glog/logging.h>

#include "cli/commands.hpp"
#include "cli/model.hpp"
#include "core/require.hpp"
#include "solver/preflight.hpp"
#include "solver/scores.hpp"
#include "solver/solver_nets.hpp"

namespace caffeine::tools {

int test_command(const Arguments& /*arguments*/) {
  const int iterations = iterations_from_flags();
  const NetDefinition model = model_from_flags(TEST);
  const std::vector<std::string> weights = split_list(FLAGS_weights);
  require(!weights.empty(), "--weights is missing; expected a .caffemodel to score");
  Net net(model, net_options_from_flags(TEST));
  LOG(INFO) << "Using " << describe(net.execution());
  log_shapes(net);
  warn_of_inputs(net);
  const std::vector<std::string> missing = load_weights(net, weights);
  require(missing.empty(), "{} has no weights for these layers of {}: {}", FLAGS_weights,
          model.file, quoted_names(missing));

  LOG(INFO) << "Running for " << iterations << " iterations.";
  MeanScores means;
  for (int batch = 0; batch < iterations; ++batch) {
    for (const Score& score : means.add_batch(net)) {
      LOG(INFO) << "Batch " << batch << ", " << score.name << " = " << score.value;
    }
  }
  LOG(INFO) << "Loss: " << means.loss();
  for (const Score& score : means.scores()) LOG(INFO) << score.to_string();
  return 0;
}

}  // namespace caffeine::tools
