#pragma once

#include <map>

#include "ops/conv/spec.hpp"

namespace caffeine::benchmarks {

struct KernelTask {
  ops::ConvSizes sizes;
  ops::ConvPass pass;
  unsigned extras = 0;
};

// "default", and for each benchmark net its training tasks (NET) and those of inference at batch 1
// (NET-1), as the tuned plan states them.
const std::map<std::string, std::vector<KernelTask>>& kernel_task_sets();

}  // namespace caffeine::benchmarks
