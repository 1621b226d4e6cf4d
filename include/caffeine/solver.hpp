#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "caffeine/net.hpp"

namespace caffeine {

enum class SolverAction {
  none,
  snapshot,
  stop,  // Solve then snapshots, unless snapshot_after_train is false
  snapshot_and_stop,
};

struct SolverProgress {
  int iteration = 0;  // steps done
  double loss = 0;    // mean of the last average_loss steps
  double rate = 0;
  bool before_log = false;  // the solver is about to log, so a progress bar should end its line
};

struct SolverOptions {
  // Decides the device, whatever solver_mode says. An unset seed is the solver's random_seed.
  Execution execution;
  // As in NetOptions, for the training net. If it is set, test nets keep only their outputs.
  std::optional<std::vector<std::string>> keep;
  // These replace the level of the training net's state and add to its stages.
  std::optional<int> level;
  std::vector<std::string> stages;
  // Asked after each step and before each test batch.
  std::function<SolverAction()> requested_action;
  // Called a few times a second, in place of the log lines that `display` asks for.
  std::function<void(const SolverProgress&)> on_progress;
};

// Trains a net: steps, tests, snapshots and Caffe's log lines, which go to glog.
class Solver {
 public:
  explicit Solver(const std::string& file, SolverOptions options = {});
  // `file` names the solver in messages, and stands in for a missing snapshot_prefix.
  explicit Solver(SolverParameter param, SolverOptions options = {}, const std::string& file = "");
  Solver(const Solver&) = delete;
  Solver& operator=(const Solver&) = delete;
  ~Solver();

  // Trains up to max_iter, from a .solverstate if one is named. Returns false if asked to stop.
  bool Solve(const std::string& resume_file = "");
  // Does that many more iterations, with the tests and snapshots that fall among them.
  void Step(int iterations);
  // Writes PREFIX_iter_N.caffemodel and .solverstate, and returns the latter's path.
  std::string Snapshot();
  void Restore(const std::string& state_file);

  const std::shared_ptr<Net>& net() const;
  const std::vector<std::shared_ptr<Net>>& test_nets() const;
  int iter() const;
  const SolverParameter& param() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace caffeine
