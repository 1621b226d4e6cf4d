#include "core/random.hpp"

#include <random>

namespace caffeine {

uint64_t system_seed() {
  std::random_device source;
  return std::uniform_int_distribution<uint64_t>(0, INT64_MAX)(source);
}

}  // namespace caffeine
