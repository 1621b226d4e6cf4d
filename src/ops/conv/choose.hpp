#pragma once

#include "ops/conv/task.hpp"

namespace caffeine::ops {

// Adds the steps of a task in the best way there is. Planar tasks, and all those of the reference
// plan, use im2col and GEMM. Others use a provider, with a further pass for whatever part of the
// sink it leaves; on a GPU the ways are timed, and otherwise ranked.
void add_convolution(Program& program, const ConvTask& task);
// The forward or data pass of a pointwise_task() from `from` into a sink.
void add_pointwise(Program& program, ConvPass pass, const Tensor& from, const Tensor& w,
                   const Sink& to);

}  // namespace caffeine::ops
