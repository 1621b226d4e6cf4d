#pragma once

#include "ops/kernels/declare.hpp"

namespace caffeine::ops {

// One item of a planar convolution with any number of spatial axes. The matrix has a row for each
// channel and tap, and a column for each output position.
struct Patches {
  static constexpr int kMostAxes = 10;
  Tensor image;   // 1 x channels x the input's sizes
  Tensor matrix;  // 1 x rows x the output's sizes
  Shape kernel;
  Shape stride;
  Shape pad;
  Shape dilation;
};
struct Im2col : Patches {};
struct Col2im : Patches {};
CAFFEINE_DECLARE_KERNEL(Im2col);
CAFFEINE_DECLARE_KERNEL(Col2im);

}  // namespace caffeine::ops
