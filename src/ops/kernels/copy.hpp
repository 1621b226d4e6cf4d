#pragma once

#include "ops/kernels/declare.hpp"

namespace caffeine::ops {

// Gives `from`, in any format, times a factor to a sink (but for its moments). If the sink's tensor
// is `from` itself and would not change, only the sums are made.
struct Copy {
  static constexpr const char* name = "copy";
  Tensor from;
  Sink to;
  double factor = 1;
  Tensor divisor;  // a double on the device
  // `from` goes to the channels from this one on; those before it keep their values.
  int first_channel = 0;

  bool stores() const {
    const bool same = from.buffer == to.tensor.buffer && from.offset == to.tensor.offset;
    return !same || factor != 1 || divisor || to.bias || to.addend || to.relu || to.gate ||
           (to.mask && !to.mask_is_optional);
  }
  Access access() const {
    Access all = to.access({from, divisor});
    if (!stores()) all.writes = {to.sums};
    return all;
  }
};
CAFFEINE_DECLARE_KERNEL(Copy);

// Sets every element to a value, times a double on the device if there is one.
struct FillConstant {
  static constexpr const char* name = "fill";
  Tensor tensor;
  double value = 0;
  Tensor multiplier;
  Access access() const { return {{multiplier}, {tensor}}; }
};
CAFFEINE_DECLARE_KERNEL(FillConstant);

// Fills a whole buffer with numbers between -1 and 1, or with any bits if it is not of numbers.
struct FillRandom {
  static constexpr const char* name = "fill at random";
  Tensor tensor;
  Access access() const { return {{}, {tensor}}; }
};
CAFFEINE_DECLARE_KERNEL(FillRandom);

// y[h][w][(i * block + j) * C + c] = x[c][h * block + i - pad_h][w * block + j - pad_w], or 0.
struct SpaceToDepth {
  static constexpr const char* name = "space to depth";
  Tensor x;  // in any format
  Tensor y;
  int block;
  int pad_h;
  int pad_w;
  Access access() const { return {{x}, {y}}; }
};
CAFFEINE_DECLARE_KERNEL(SpaceToDepth);

}  // namespace caffeine::ops
