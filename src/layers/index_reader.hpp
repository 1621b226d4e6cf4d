#pragma once

#include "caffeine/blob.hpp"

namespace caffeine {

// A layer that reads one bottom as labels or indices, so that tools can make up valid ones.
struct IndexReader {
  struct Indices {
    int bottom;
    int64_t range;  // they run from 0 to below this
  };

  virtual ~IndexReader() = default;
  virtual Indices indices(const Blobs& bottom) const = 0;
};

}  // namespace caffeine
