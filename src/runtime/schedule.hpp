#pragma once

#include <span>
#include <vector>

#include "runtime/program.hpp"

namespace caffeine {

inline constexpr size_t kMostStepsScheduled = 2048;

// For each step, the earlier ones that it must follow directly: those that touch the same bytes,
// one of the two writing. All else may overlap. Buffers must have their addresses.
std::vector<std::vector<int>> find_dependencies(std::span<const Step* const> steps);

}  // namespace caffeine
