#pragma once

#include <vector>

#include "ops/kernels/declare.hpp"

namespace caffeine::ops {

// Fills a sink from a tensor of the same rank; both may have any format. Place p on axis i of the
// result is place p + shifts[i] on axis order[i] of `from`, and what lies outside `from` is 0.
struct Rearrange {
  static constexpr const char* name = "rearrange";
  Tensor from;
  Sink to;
  std::vector<int> order;  // empty for the same order
  Shape shifts;            // empty for none
  // Along this axis the shorter tensor is repeated, or the longer one's repeats are summed.
  int repeated_axis = -1;
  Access access() const { return to.access({from}); }
};
CAFFEINE_DECLARE_KERNEL(Rearrange);

}  // namespace caffeine::ops
