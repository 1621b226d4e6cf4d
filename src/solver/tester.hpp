#pragma once

#include <memory>
#include <optional>

#include "solver/scores.hpp"

namespace caffeine {

// Runs the batches of a test and averages the net's outputs and loss over its records.
class Tester {
 public:
  // That many batches, from wherever the data stands. Warns if they do not cover it evenly;
  // `remedy` names the setting that would.
  Tester(Net& net, int batches, const std::string& remedy);
  // Each record once. Those that fill no batch go through a second net, which shares the weights.
  Tester(Net& net, NetDefinition definition, const NetOptions& options);

  int64_t batches() const { return whole_batches_ + (rest_ ? 1 : 0); }
  // Returns the batch's own scores. Batch 0 starts a new test, and the others follow in order.
  std::vector<Score> run_batch(int64_t batch);
  const MeanScores& means() const { return means_; }

 private:
  Net& net_;
  int64_t whole_batches_ = 0;
  int64_t batch_size_ = 0;  // set if each record counts once
  std::unique_ptr<Net> rest_;
  int64_t rest_size_ = 0;
  MeanScores means_;
};

// Sets the batch size of data layers, and the first axis of the inputs that have `old_batch` there
// (by default, the first input's). False if there is nothing to change.
bool set_batch(NetParameter& net, int64_t batch, std::optional<int64_t> old_batch = {});

}  // namespace caffeine
