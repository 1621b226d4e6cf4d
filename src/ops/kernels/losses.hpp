#pragma once

#include "ops/kernels/classify.hpp"

// The less common uses of class scores, all planar.
namespace caffeine::ops {

struct LabelLossRule {
  enum class Kind { hinge, squared_hinge, multinomial, infogain };
  Kind kind;
  Scoring scoring;
  Tensor matrix;  // for infogain: classes x classes
};

struct LabelLoss : LabelLossRule {
  static constexpr const char* name = "label loss";
  Access access() const {
    return {{scoring.x, scoring.labels, matrix}, {scoring.totals, scoring.status}};
  }
};
CAFFEINE_DECLARE_KERNEL(LabelLoss);

struct LabelLossBackward : LabelLossRule {
  static constexpr const char* name = "label loss gradient";
  Tensor dy;
  Tensor dx;
  Access access() const { return {{scoring.x, scoring.labels, matrix, scoring.totals, dy}, {dx}}; }
};
CAFFEINE_DECLARE_KERNEL(LabelLossBackward);

// The best channels of each pixel, as many as the results have. Of two equal scores the higher
// index ranks first, and a NaN ranks as infinity.
struct TopScores {
  static constexpr const char* name = "top scores";
  Tensor x;
  Tensor indices;  // either may be "none"
  Tensor values;
  Access access() const { return {{x}, {indices, values}}; }
};
CAFFEINE_DECLARE_KERNEL(TopScores);

}  // namespace caffeine::ops
