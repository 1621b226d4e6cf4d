#pragma once

#include "ops/activations.hpp"
#include "ops/kernels/declare.hpp"

namespace caffeine::ops {

struct Activate {
  static constexpr const char* name = "activation";
  Activation function;
  Tensor x;
  Tensor y;
  Access access() const { return {{x}, {y}}; }
};
CAFFEINE_DECLARE_KERNEL(Activate);

struct ActivateBackward {
  static constexpr const char* name = "activation gradient";
  Activation function;
  Tensor saved;  // x or y, as the function wants
  Tensor dy;
  Sink dx;
  Access access() const { return dx.access({saved, dy}); }
};
CAFFEINE_DECLARE_KERNEL(ActivateBackward);

// `slopes` has one value a channel, or one for all.
struct Prelu {
  static constexpr const char* name = "PReLU";
  Tensor x;
  Tensor slopes;
  Tensor addend;  // optional
  Tensor y;
  Access access() const { return {{x, slopes, addend}, {y}}; }
};
CAFFEINE_DECLARE_KERNEL(Prelu);

struct PreluBackward {
  static constexpr const char* name = "PReLU gradient";
  Tensor x;
  Tensor slopes;
  Tensor dy;
  Sink dx;
  Tensor slope_sums;  // for each channel; optional
  Access access() const {
    Access all = dx.access({x, slopes, dy});
    all.writes.push_back(slope_sums);
    return all;
  }
};
CAFFEINE_DECLARE_KERNEL(PreluBackward);

}  // namespace caffeine::ops
