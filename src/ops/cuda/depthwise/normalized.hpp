#pragma once

#include "ops/cuda/depthwise/plan.hpp"
#include "ops/kernels/normalize.hpp"

// Depthwise kernels that also do the work of the batch normalisations around them.
namespace caffeine::ops::depthwise {

inline constexpr Blocks kForwardBlocks{128, 3};
constexpr Blocks backward_blocks(size_t element_bytes) { return {128, element_bytes == 2 ? 2 : 3}; }

// What the convolution reads in place of the task's x: x after the map, and perhaps a ReLU.
struct Activation {
  ChannelMap map;  // may be empty
  bool relu = false;
};

// The task's sink may have a bias and moments. Also fills `saved`, as Normalize does.
void launch_normalized_forward(const Stream& stream, const ConvTask& task, const Plan& plan,
                               const Activation& input, const Tensor& saved);

// The data and weights passes at once. The task is a data pass whose y is never stored: `output`,
// whose dy and x are dense and which has no dx, says how to compute it. The task's sink may have
// sums, and x as their partner.
struct NormalizedBackward {
  ConvTask task;
  Plan plan;
  Tensor x;
  Activation input;
  bool gated;  // the gradient is 0 wherever the activation is not above 0
  NormalizeBackward output;
  Tensor partials;

  Access access() const;
};
void launch(const Stream& stream, const NormalizedBackward& kernel);

}  // namespace caffeine::ops::depthwise
