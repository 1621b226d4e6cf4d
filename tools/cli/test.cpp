#include <glog/logging.h>

#include "cli/commands.hpp"
#include "cli/model.hpp"
#include "common/program.hpp"
#include "core/require.hpp"
#include "solver/preflight.hpp"
#include "solver/tester.hpp"

DEFINE_bool(each_record_once, false, "test: score each record exactly once, not --iterations");

namespace caffeine::tools {

int test_command(const Arguments& /*arguments*/) {
  require(!FLAGS_each_record_once || !given("iterations"),
          "--each_record_once decides the number of batches; leave out --iterations");
  const int iterations = iterations_from_flags();
  const NetDefinition model = model_from_flags(TEST);
  Net net(model, net_options_from_flags(TEST));
  LOG(INFO) << "Using " << describe(net.execution());
  log_shapes(net);
  warn_of_inputs(net);
  load_all_weights(net);
  warn_of_lone_values(net);

  Tester tester = FLAGS_each_record_once ? Tester(net, model, net_options_from_flags(TEST))
                                         : Tester(net, iterations, "--each_record_once");
  LOG(INFO) << "Running for " << tester.batches() << " iterations.";
  for (int64_t batch = 0; batch < tester.batches(); ++batch) {
    for (const Score& score : tester.run_batch(batch)) {
      LOG(INFO) << "Batch " << batch << ", " << score.name << " = " << score.value;
    }
  }
  LOG(INFO) << "Loss: " << tester.means().loss();
  for (const Score& score : tester.means().scores()) LOG(INFO) << score.to_string();
  return 0;
}

}  // namespace caffeine::tools
