#pragma once

#include "ops/lowering.hpp"

namespace caffeine {

// How a solver puts its update into a plan.
class UpdateHook {
 public:
  virtual ~UpdateHook() = default;

  // Whether gradients must be added to the parameters' diffs; if not, they go straight to the
  // update.
  virtual bool needs_diffs() const = 0;
  // A double on the device by which the loss is multiplied; "none" if there is no scaling.
  virtual Tensor loss_scale(Program& program) = 0;

  virtual void after_forward(ops::Lowering& lowering, bool via_diffs) = 0;
  // The gradient is complete, and no later step reads the weights. It is "none" if it is zero.
  virtual void take(ops::Lowering& lowering, int learnable, const Tensor& weights,
                    const ops::PackedWeights& gradient) = 0;
  virtual void finish(ops::Lowering& lowering) = 0;
};

}  // namespace caffeine
