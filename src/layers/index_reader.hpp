#pragma once

#include "caffeine/blob.hpp"
#include "core/require.hpp"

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

inline void require_exact_indices(int64_t range, DType type) {
  require(type == DType::f64 || range <= 1 << 24,
          "it has {} indices, but float32 tells only 2^24 apart; use precision fp64", range);
}

}  // namespace caffeine
