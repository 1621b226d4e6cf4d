#pragma once

#include "ops/kernels/declare.hpp"

namespace caffeine::ops {

// y = x * (k + weight * sum of x^2 over the neighbours) ^ -beta
struct LrnRule {
  static constexpr int kPackedRadius = 2;  // channels-last kernels go this far across channels

  bool across_channels = true;
  int radius = 2;
  double k = 1;
  double weight = 1;
  double beta = 0.75;
};

struct Lrn {
  static constexpr const char* name = "LRN";
  LrnRule rule;
  Tensor x;
  Tensor y;
  Tensor bases;  // planar only: what is raised to -beta. Channels-last kernels compute it again.
  Access access() const { return {{x}, {y, bases}}; }
};
CAFFEINE_DECLARE_KERNEL(Lrn);

struct LrnBackward {
  static constexpr const char* name = "LRN gradient";
  LrnRule rule;
  Tensor x;
  Tensor bases;
  Tensor dy;
  Sink dx;
  Access access() const { return dx.access({x, bases, dy}); }
};
CAFFEINE_DECLARE_KERNEL(LrnBackward);

}  // namespace caffeine::ops
