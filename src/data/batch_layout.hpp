#pragma once

#include <algorithm>
#include <cstdint>

#include "core/portable.hpp"

namespace caffeine::data {

// A raw batch is one buffer, so that one copy takes it to the GPU: a RawItem for each record, then
// unless it is only cropped a Warp for each, then the records' pixels as stored (channels x height
// x width, uint8 or float).
struct RawItem {
  int64_t offset;  // of the pixels, in bytes from the buffer's start; a multiple of 16
  int32_t height;
  int32_t width;
  int32_t top;  // where the crop starts
  int32_t left;
  int32_t label;
  uint8_t mirror;
  uint8_t is_float;
};

struct Box {
  int32_t top, left, height, width;
};

// Stretches a box of the record over a box of the result, before any mirroring. The second may
// reach beyond the result; where it does not cover it, the result is 0.
struct Warp {
  Box from;
  Box to;
};

// A window is a warp whose mean image has the result's size, not the records'.
enum class Framing { crop, warp, window };

// The two pixels that bilinear resizing mixes along one axis, with centres aligned as in OpenCV.
struct Taps {
  int first;
  int second;
  float weight;  // of the second

  CAFFEINE_HD static Taps at(int position, int from_size, int to_size) {
    const float ratio = static_cast<float>(from_size) / static_cast<float>(to_size);
    const float center = std::max((static_cast<float>(position) + 0.5F) * ratio - 0.5F, 0.F);
    const int first = std::min(static_cast<int>(center), from_size - 1);
    return {first, std::min(first + 1, from_size - 1), center - static_cast<float>(first)};
  }
};

// `pixel(y, x)` mixed along both axes.
template <class Pixel>
CAFFEINE_HD auto bilinear(Taps y, Taps x, Pixel pixel) {
  const auto row = [&](int index) {
    const auto first = pixel(index, x.first);
    return x.weight == 0 ? first : first + x.weight * (pixel(index, x.second) - first);
  };
  const auto first = row(y.first);
  return y.weight == 0 ? first : first + y.weight * (row(y.second) - first);
}

}  // namespace caffeine::data
