#include "caffeine/types.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/require.hpp"

namespace caffeine {
namespace {

constexpr std::array kPrecisionNames{"fp64", "fp32", "tf32", "bf16", "fp16"};

}  // namespace

const char* version() { return CAFFEINE_VERSION; }

int64_t element_count(const Shape& shape) {
  int64_t count = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0) fail("shape {} has a negative size", to_string(shape));
    if (size == 0) {
      empty = true;
    } else if (__builtin_mul_overflow(count, size, &count) || count > kMaxElements) {
      fail("shape {} has more than the limit of 2^48 elements", to_string(shape));
    }
  }
  return empty ? 0 : count;
}

std::string to_string(const Shape& shape) {
  return shape.empty() ? "scalar" : fmt::format("{}", fmt::join(shape, "x"));
}

size_t size_of(DType type) {
  constexpr std::array<size_t, 7> kSizes{4, 8, 2, 2, 4, 8, 1};
  return kSizes[static_cast<int>(type)];
}

const char* to_string(DType type) {
  constexpr std::array kNames{"f32", "f64", "bf16", "f16", "i32", "i64", "u8"};
  return kNames[static_cast<int>(type)];
}

const char* to_string(Precision precision) { return kPrecisionNames[static_cast<int>(precision)]; }

Precision parse_precision(std::string_view name) {
  const auto* found = std::find(kPrecisionNames.begin(), kPrecisionNames.end(), name);
  require(found != kPrecisionNames.end(), "unknown precision \"{}\"; expected one of {}", name,
          fmt::join(kPrecisionNames, ", "));
  return static_cast<Precision>(found - kPrecisionNames.begin());
}

}  // namespace caffeine
