#pragma once

#include <algorithm>

#include "core/portable.hpp"

namespace caffeine::ops {

// Pooling along one axis.
struct Window {
  struct Span {
    int begin;
    int end;
  };

  int extent = 1;
  int outputs = 1;
  int kernel = 1;
  int pad = 0;
  Divisor stride;

  // Where a window starts, which may be in the padding.
  CAFFEINE_HD int origin(int output) const { return output * stride.value() - pad; }
  CAFFEINE_HD Span inputs_of(int output) const {
    return {std::max(origin(output), 0), std::min(origin(output) + kernel, extent)};
  }
  // Caffe's average counts padding, but not overhang beyond it.
  CAFFEINE_HD int counted(int output) const {
    return std::max(std::min(kernel, extent + pad - origin(output)), 1);
  }
  CAFFEINE_HD Span outputs_of(int input) const {
    const int reach = input + pad;
    return {reach < kernel ? 0 : stride.divide(reach - kernel).quotient + 1,
            std::min(stride.divide(reach).quotient + 1, outputs)};
  }
};

}  // namespace caffeine::ops
