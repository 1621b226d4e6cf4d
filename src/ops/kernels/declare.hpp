#pragma once

#include "ops/sink.hpp"

// Declares the two functions that a file of this folder defines for a kernel.
#define CAFFEINE_DECLARE_KERNEL(Kernel)        \
  void launch(OnCpu on, const Kernel& kernel); \
  void launch(OnGpu on, const Kernel& kernel)
