#pragma once

#include <optional>

#include "ops/kernels/normalize.hpp"
#include "ops/window.hpp"

namespace caffeine::ops {

// A `choices` tensor says which cell of its window, counted in row order, each output took. It has
// y's shape and layout; its type is i32 if planar and u8 if channels-last.
inline constexpr int kMostPackedWindowCells = 255;

// A window with no cell inside the image gives 0.
struct MaxPool {
  static constexpr const char* name = "max pool";
  Window rows;
  Window cols;
  Tensor x;
  Tensor y;
  Tensor choices;     // optional
  Tensor positions;   // optional and planar: Caffe's mask, h * width + w
  bool relu = false;  // a maximum that is not positive becomes 0, and no cell is chosen
  Tensor directions;  // optional, with choices: a channel whose value is negative takes the minimum
  Access access() const { return {{x, directions}, {y, choices, positions}}; }
};
CAFFEINE_DECLARE_KERNEL(MaxPool);

// Gives each output's gradient to the cell that it chose.
struct Unpool {
  static constexpr const char* name = "unpool";
  Window rows;
  Window cols;
  Tensor dy;
  Tensor choices;
  Sink dx;
  // Optional: the result goes through this kernel on its way to dx, which may then only have sums.
  std::optional<NormalizeBackward> through;
  Access access() const {
    Access all = through ? through->access() : dx.access({});
    all.reads.insert(all.reads.end(), {dy, choices});
    return all;
  }
};
CAFFEINE_DECLARE_KERNEL(Unpool);

struct AveragePool {
  static constexpr const char* name = "average pool";
  Window rows;
  Window cols;
  Tensor x;
  Tensor y;
  Access access() const { return {{x}, {y}}; }
};
CAFFEINE_DECLARE_KERNEL(AveragePool);

struct AveragePoolBackward {
  static constexpr const char* name = "average pool gradient";
  Window rows;
  Window cols;
  Tensor dy;
  Sink dx;
  Access access() const { return dx.access({dy}); }
};
CAFFEINE_DECLARE_KERNEL(AveragePoolBackward);

// Planar. A cell's chance is in proportion to its value, or 0 if that is negative. With a
// RandomState one cell is drawn; without, the result is the expected value.
struct StochasticPool {
  static constexpr const char* name = "stochastic pool";
  Window rows;
  Window cols;
  Tensor x;
  Tensor y;
  Tensor random;
  int layer = 0;
  Tensor choices;  // if drawing
  Tensor weights;  // if not: each window's total
  Access access() const { return {{x, random}, {y, choices, weights}}; }
};
CAFFEINE_DECLARE_KERNEL(StochasticPool);

struct ExpectedPoolBackward {
  static constexpr const char* name = "stochastic pool gradient";
  Window rows;
  Window cols;
  Tensor x;
  Tensor y;
  Tensor weights;
  Tensor dy;
  Sink dx;
  Access access() const { return dx.access({x, y, weights, dy}); }
};
CAFFEINE_DECLARE_KERNEL(ExpectedPoolBackward);

}  // namespace caffeine::ops
