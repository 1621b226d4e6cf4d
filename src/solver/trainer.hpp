#pragma once

#include <memory>
#include <vector>

#include "caffeine/net.hpp"

namespace caffeine {

// Runs whole training steps (iter_size passes, clipping and the update) on a Net without waiting
// for its device. It reads the rule, the schedule and average_loss from the SolverParameter, and
// refuses values that it cannot honour.
class Trainer {
 public:
  struct Progress {
    int iteration = 0;     // steps done
    int current_step = 0;  // of the multistep and step policies
    double loss = 0;       // mean of the last average_loss steps since construction or restore()
    double last_loss = 0;  // of the last step alone
    double rate = 0;       // that the last step used
    double gradient_norm = 0;  // of the last step; 0 unless clip_gradients is set
    double loss_scale = 1;     // not 1 in fp16 alone
    int steps_since_overflow = 0;
  };

  // Parameter diffs stay readable if the Net keeps all blobs or snapshot_diff is set.
  Trainer(Net& net, const SolverParameter& param);
  ~Trainer();

  // Enqueues one step. A bad label or a loss that is not finite blocks that update and all later
  // ones; this call or a later one, and progress(), then throw an Error that names the iteration.
  void step();
  // Waits for the steps so far.
  Progress progress();
  // Takes iteration, current_step, loss_scale and steps_since_overflow.
  void restore(const Progress& progress);
  // One Blob for each of Net::learnable_params(), and then a second if the rule keeps two.
  const std::vector<std::shared_ptr<Blob>>& history() const;

  // As in Net, for the whole step. Profiling trains the net.
  PlanReport describe_plan();
  PlanReport profile(int repeats);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace caffeine
