#pragma once

#include <string>

#include "caffeine/net.hpp"

namespace caffeine::tools {

struct Timing {
  std::string task;  // "train", "forward-backward" or "infer"
  int iterations = 0;
  double total_ms = 0;
  double step_ms = 0;
  double setup_ms = 0;
  MemoryUse memory;
  PlanReport profile;
};

// Caffe's lines for each layer and for the whole, then each step of the plan beside its floor.
void log_timing(const Net& net, const Timing& timing);
std::string timing_as_json(const Net& net, const Timing& timing);

}  // namespace caffeine::tools
