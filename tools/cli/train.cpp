#include <glog/logging.h>

#include <csignal>

#include "caffeine/solver.hpp"
#include "cli/commands.hpp"
#include "cli/model.hpp"
#include "cli/progress_bar.hpp"
#include "cli/signals.hpp"
#include "common/execution_flags.hpp"
#include "core/require.hpp"
#include "solver/snapshot.hpp"
#include "solver/solver_nets.hpp"

DEFINE_string(solver, "", "train: the solver's prototxt");
DEFINE_string(snapshot, "", "train: a .solverstate to resume from, or latest");
DEFINE_bool(progress, false, "train: a progress bar in place of the lines for each iteration");

namespace caffeine::tools {
namespace {

constexpr const char* kLatest = "latest";

// The schema's default is GPU, but only a solver that says so gets one.
Device device_of(const SolverParameter& param) {
  if (!param.has_solver_mode() || param.solver_mode() != SolverParameter::GPU) return Device::cpu();
  require(param.device_id() >= 0, "{}: device_id is {}; expected at least 0", FLAGS_solver,
          param.device_id());
  return Device::gpu(param.device_id());
}

// Empty to start afresh, so that one command line both starts a job and restarts it.
std::string state_to_resume(const SolverParameter& param) {
  if (FLAGS_snapshot != kLatest) return FLAGS_snapshot;
  const std::optional<std::string> found = latest_snapshot(param, FLAGS_solver);
  LOG_IF(WARNING, !found) << "--snapshot latest: there is no snapshot yet, so training starts anew";
  return found.value_or("");
}

}  // namespace

int train_command(const Arguments& /*arguments*/) {
  require(!FLAGS_solver.empty(), "--solver is missing; expected a solver's prototxt");
  require(FLAGS_snapshot.empty() || FLAGS_snapshot == kLatest || FLAGS_weights.empty(),
          "--snapshot resumes and --weights fine-tunes; give only one of them");
  require(!given("batch") && !given("iterations"),
          "train takes its batch size from the net and its iterations from the solver's max_iter, "
          "not from --batch or --iterations");
  SolverParameter param = ReadSolver(FLAGS_solver);
  const std::string state = state_to_resume(param);
  if (!state.empty() || !FLAGS_weights.empty()) param.clear_weights();
  if (state.empty() && !FLAGS_weights.empty()) param.add_weights(FLAGS_weights);
  LOG_IF(WARNING, param.max_iter() <= 0)
      << FLAGS_solver << ": max_iter is " << param.max_iter() << ", so nothing is trained";

  SolverOptions options{.execution = execution_from_flags(device_of(param)),
                        .keep = std::vector<std::string>{},
                        .stages = split_list(FLAGS_stage),
                        .requested_action = signalled_action};
  if (given("level")) options.level = FLAGS_level;
  ProgressBar bar(param.max_iter());
  if (FLAGS_progress) options.on_progress = [&](const SolverProgress& now) { bar.show(now); };

  Solver solver(param, options, FLAGS_solver);
  warn_of_inputs(*solver.net());
  if (!state.empty()) {
    LOG(INFO) << "Resuming from " << state;
    solver.Restore(state);
  }
  catch_signals();
  LOG(INFO) << "Starting Optimization";
  bar.start(solver.iter());
  const bool finished = solver.Solve();
  // A scheduler must not take a job that it stopped for finished.
  if (!finished && terminated()) return 128 + SIGTERM;
  LOG(INFO) << "Optimization Done.";
  return 0;
}

}  // namespace caffeine::tools
