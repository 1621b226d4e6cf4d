#pragma once

#include "ops/cuda/hopper/geometry.hpp"

// Descriptions of tensors for the copy engine. Make them in a running step, which knows addresses.
namespace caffeine::ops::hopper {

// The narrowest swizzled row that holds the channels, or else the widest.
int row_bytes_for(int64_t channels, DType type);

// Each copy brings `row_bytes` of channels for `places` places.
Gather gather_from(const Tensor& source, const Sweep& sweep, int row_bytes, int places);

// Weights as [groups][rows][taps x channels]; each copy brings `row_bytes` of some rows. A tap's
// last chunk runs on into the next tap, since the copy engine is slow to fill part of a row with
// zeros.
CUtensorMap weights_map(const Tensor& weights, int64_t groups, int row_bytes, int rows);

}  // namespace caffeine::ops::hopper
