#pragma once

#include <cstdint>

#include "caffeine/blob.hpp"
#include "caffeine/proto.hpp"

namespace caffeine {

// Fills the data of a float or double Blob: constant, uniform, gaussian, positive_unitball, xavier,
// msra or bilinear. The values depend on the seed alone, not on the device or the thread count.
void Fill(const FillerParameter& filler, Blob& blob, uint64_t seed);

}  // namespace caffeine
