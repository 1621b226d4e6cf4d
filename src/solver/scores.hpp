#pragma once

#include <string>
#include <vector>

#include "caffeine/net.hpp"

namespace caffeine {

// One element of one of a net's outputs.
struct Score {
  std::string name;
  double value = 0;
  double loss_weight = 0;

  std::string to_string() const;  // "loss = 2.3 (* 1 = 2.3 loss)"
};

// Those of the last pass.
std::vector<Score> scores_of(const Net& net);

// Averages a net's outputs and loss over batches.
class MeanScores {
 public:
  // Runs one batch and returns its own scores. A smaller batch has a weight below 1.
  std::vector<Score> add_batch(Net& net, double weight = 1);
  std::vector<Score> scores() const;
  double loss() const { return loss_sum_ / weight_sum_; }

 private:
  std::vector<Score> sums_;
  double loss_sum_ = 0;
  double weight_sum_ = 0;
};

}  // namespace caffeine
