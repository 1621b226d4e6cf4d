#pragma once

#include <array>
#include <cstdint>

#include "core/portable.hpp"

namespace caffeine {

// Philox4x32-10 (Salmon et al., 2011): 128 random bits as a function of a key and a counter, so any
// thread on any device can draw any number.
CAFFEINE_HD std::array<uint32_t, 4> philox(uint64_t key, uint64_t pass, uint64_t position) {
  auto k0 = static_cast<uint32_t>(key);
  auto k1 = static_cast<uint32_t>(key >> 32);
  std::array<uint32_t, 4> c{static_cast<uint32_t>(position), static_cast<uint32_t>(position >> 32),
                            static_cast<uint32_t>(pass), static_cast<uint32_t>(pass >> 32)};
  for (int round = 0; round < 10; ++round) {
    const uint64_t a = uint64_t{0xD2511F53} * c[0];
    const uint64_t b = uint64_t{0xCD9E8D57} * c[2];
    c = {static_cast<uint32_t>(b >> 32) ^ c[1] ^ k0, static_cast<uint32_t>(b),
         static_cast<uint32_t>(a >> 32) ^ c[3] ^ k1, static_cast<uint32_t>(a)};
    k0 += 0x9E3779B9;
    k1 += 0xBB67AE85;
  }
  return c;
}

// Strictly between 0 and 1.
CAFFEINE_HD float unit_interval(uint32_t bits) {
  return (static_cast<float>(bits >> 9) + 0.5F) * 0x1p-23F;
}

// An independent seed for one part (a layer, a parameter) of something seeded.
CAFFEINE_HD uint64_t derive_seed(uint64_t seed, uint64_t part) {
  const auto bits = philox(seed, ~uint64_t{0}, part);
  return uint64_t{bits[0]} << 32 | bits[1];
}

uint64_t system_seed();

}  // namespace caffeine
