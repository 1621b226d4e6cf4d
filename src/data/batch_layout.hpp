#pragma once

#include <cstdint>

namespace caffeine::data {

// A raw batch is one buffer, so that one copy takes it to the GPU: a RawItem for each record, then
// the records' pixels as stored (channels x height x width, uint8 or float).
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

}  // namespace caffeine::data
