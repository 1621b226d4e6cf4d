#pragma once

#include "ops/cuda/tiles/candidates.hpp"

namespace caffeine::ops::hopper {

using tiles::Candidate;

// What the estimates assume of one multiprocessor, in bytes a cycle.
inline constexpr double kCacheRate = 36;
inline constexpr double kMemoryRate = 12.5;
// The copy engine is no faster for rows of fewer bytes.
inline constexpr double kNarrowestCopy = 64;

// The cycles of one instruction: the tensor cores', or those that its operands take to read.
inline double slice_cycles(int columns) { return std::max(columns / 2.0, 20 + columns / 3.5); }

// Both refer to the task, which must outlive them.
std::vector<Candidate> conv_candidates(const ConvTask& task, int multiprocessors);
std::vector<Candidate> weights_candidates(const ConvTask& task, int multiprocessors);

}  // namespace caffeine::ops::hopper
