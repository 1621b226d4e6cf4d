#pragma once

#include "ops/conv/task.hpp"

namespace caffeine::ops {

// The convolution that takes every shape and format, with any number of spatial axes if planar.
// The sink must be plain.
void add_im2col_gemm(Program& program, const ConvTask& task);

}  // namespace caffeine::ops
