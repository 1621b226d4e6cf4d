#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "caffeine/net.hpp"
#include "solver/trainer.hpp"

namespace caffeine {

// The state with the highest iteration under the solver's prefix. `file` is the solver's own.
std::optional<std::string> latest_snapshot(const SolverParameter& param, const std::string& file);

// Writes and reads the pairs of files that hold a training run.
class Snapshots {
 public:
  using Nets = std::vector<std::shared_ptr<Net>>;

  // `file` is the solver's own. The references must outlive this object.
  Snapshots(const SolverParameter& param, const std::string& file, Net& net, const Nets& test_nets,
            Trainer& trainer);

  // Throws what would otherwise stop the first snapshot.
  void require_writable() const;
  // Returns the state's path. On failure, an older pair of the same names is untouched.
  std::string write(const std::vector<NetProgress>& test_progress) const;
  // Returns the iteration.
  int restore(const std::string& state_file) const;

 private:
  void restore_progress(const SolverState& state, const std::string& state_file) const;

  const SolverParameter& param_;
  std::string prefix_;
  Net& net_;
  const Nets& test_nets_;
  Trainer& trainer_;
};

}  // namespace caffeine
