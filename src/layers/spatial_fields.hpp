#pragma once

#include <optional>
#include <vector>

#include "caffeine/types.hpp"

namespace caffeine {

// A size that a prototxt gives once for all spatial axes, once for each, or as a pair such as
// kernel_h and kernel_w.
struct SpatialField {
  static constexpr int64_t kLargest = 1 << 24;

  const char* name;  // "kernel_size"
  const char* pair;  // "kernel"
  std::vector<int64_t> list;
  std::optional<int64_t> height;
  std::optional<int64_t> width;

  // With no fallback the field must be given. Only a field that may be 0 can have half a pair.
  Shape sizes(size_t axes, std::optional<int64_t> fallback) const;
};

inline std::optional<int64_t> given(bool has, int64_t value) {
  return has ? std::optional(value) : std::nullopt;
}

}  // namespace caffeine
