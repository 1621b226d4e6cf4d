#pragma once

#include "ops/clock.hpp"
#include "ops/kernels/declare.hpp"
#include "ops/packing.hpp"

namespace caffeine::ops {

// How a gradient becomes a step.
struct Rule {
  enum class Kind { sgd, nesterov, adagrad, rmsprop, adadelta, adam, adamw };

  Kind kind = Kind::sgd;
  double momentum = 0;
  double squares_decay = 0;  // of the running mean of squared gradients
  double delta = 0;
  double weight_decay = 0;
  bool l1 = false;

  CAFFEINE_HD bool is_adam() const { return kind == Kind::adam || kind == Kind::adamw; }
  CAFFEINE_HD int histories() const { return is_adam() || kind == Kind::adadelta ? 2 : 1; }
};

// One parameter, as an update sees it.
struct Learnable {
  Tensor weights;
  Tensor history;
  Tensor second_history;  // if the rule has two
  Tensor gradient;        // of any type; "none" is zero
  Packing gradient_packing;
  Tensor copy;  // the working copy to refresh; optional
  Packing copy_packing;
  float lr_mult = 1;
  float decay_mult = 1;
};
inline constexpr int kMostLearnablesALaunch = 16;  // a kernel's arguments are kept to 4 KiB

// Adds a pass's loss to the clock.
struct AddLoss {
  static constexpr const char* name = "add loss";
  Tensor status;
  Tensor clock;
  Access access() const { return {{status}, {clock}}; }
};
CAFFEINE_DECLARE_KERNEL(AddLoss);

// Adds the squares of the gradients to the first of `squares`, which is from make_sums().
struct SumSquares {
  static constexpr const char* name = "gradient norm";
  std::vector<Learnable> learnables;
  Tensor squares;
  Access access() const {
    Access all{{}, {squares}};
    for (const Learnable& each : learnables) all.reads.push_back(each.gradient);
    return all;
  }
};
CAFFEINE_DECLARE_KERNEL(SumSquares);

// Counts the step and sets the clock for its update: the rate, the gradient factor, and whether to
// skip it. A failed status stops the clock.
struct Tick {
  static constexpr const char* name = "tick";
  Tensor status;
  Tensor clock;
  Tensor losses;  // a ring of doubles, one a step
  Schedule schedule;
  Rule rule;
  Tensor stepvalues;
  Tensor squares;  // needed for clipping and loss scaling
  int iter_size = 1;
  double clip = -1;
  bool adds_loss = false;         // as AddLoss, first
  bool scales_loss = false;       // adapts the loss scale
  bool gradients_scaled = false;  // they still carry it
  Access access() const { return {{status, stepvalues, squares}, {clock, losses}}; }
};
CAFFEINE_DECLARE_KERNEL(Tick);

// Weight decay, the rule, the step and the working copy, for several parameters in one pass.
struct Update {
  static constexpr const char* name = "update";
  std::vector<Learnable> learnables;
  Tensor clock;
  Rule rule;
  Access access() const {
    Access all{{clock}, {}};
    for (const Learnable& each : learnables) {
      all.reads.push_back(each.gradient);
      all.writes.insert(all.writes.end(),
                        {each.weights, each.history, each.second_history, each.copy});
    }
    return all;
  }
};
CAFFEINE_DECLARE_KERNEL(Update);

}  // namespace caffeine::ops
