#pragma once

#include "ops/kernels/declare.hpp"

namespace caffeine::ops {

// An element-wise function of two or three tensors.
struct Combine {
  static constexpr const char* name = "combine";
  enum class Kind {
    weighted_sum,
    product,
    maximum,
    third_if_greater,   // a > b ? third : 0
    third_if_not_less,  // a >= b ? third : 0
  };
  Kind kind;
  Tensor a;
  Tensor b;
  Sink to;
  Tensor third;
  float a_weight = 1;
  float b_weight = 1;
  Access access() const { return to.access({a, b, third}); }
};
CAFFEINE_DECLARE_KERNEL(Combine);

// Zeroes a share of the elements and scales up the rest. The choice follows from the RandomState,
// the layer and the element's place in Caffe's order, so Backward repeats it with no stored mask.
struct Drop {
  static constexpr const char* name = "dropout";
  Tensor from;
  Sink to;
  Tensor random;
  int layer;
  float ratio;
  Access access() const { return to.access({from, random}); }
};
CAFFEINE_DECLARE_KERNEL(Drop);

}  // namespace caffeine::ops
