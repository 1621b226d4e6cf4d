#pragma once

#include <vector>

#include "ops/conv/task.hpp"

namespace caffeine::test {

// The values of a task's tensors, dense and channels last.
struct ConvValues {
  std::vector<double> x;
  std::vector<double> w;
  std::vector<double> y;

  std::vector<double>& result(ops::ConvPass pass);
};

// Seeded numbers from -1 to 1 that the type holds exactly, or tf32 does if the target uses that.
std::vector<double> random_values(int64_t count, const Target& target, unsigned seed);

// Random operands, and their result by the definition, without the sink.
ConvValues reference_convolution(const ops::ConvTask& task, const Target& target);

}  // namespace caffeine::test
