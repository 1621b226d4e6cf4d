#pragma once

#include <vector>

#include "caffeine/types.hpp"

namespace caffeine::tools {

// Those that --gpu names.
std::vector<Device> gpus_from_flags();
// From --gpu, --cpu, --precision, --plan, --deterministic and --seed. `fallback` is the device if
// the flags name none. Throws if the device cannot be used.
Execution execution_from_flags(Device fallback = Device::cpu());

}  // namespace caffeine::tools
