#pragma once

#include "ops/kernels/declare.hpp"
#include "ops/packing.hpp"

namespace caffeine::ops {

// Writes weights into a working copy of any type, whose other places are left alone.
struct PackWeights {
  static constexpr const char* name = "pack weights";
  Tensor weights;
  Packing packing;
  Tensor packed;
  Tensor filter_scales;  // optional: a factor for each index of the first axis
  Access access() const { return {{weights, filter_scales}, {packed}}; }
};
CAFFEINE_DECLARE_KERNEL(PackWeights);

struct UnpackWeights {
  static constexpr const char* name = "unpack weights";
  Tensor packed;
  Packing packing;
  Tensor weights;
  bool accumulate = false;
  Tensor divisor;  // optional: a double on the device
  Access access() const { return {{packed, divisor}, {weights}}; }
};
CAFFEINE_DECLARE_KERNEL(UnpackWeights);

}  // namespace caffeine::ops
