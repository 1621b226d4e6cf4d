#pragma once

#include <optional>

#include "ops/kernels/declare.hpp"

// Softmax, losses and accuracy. Classes are the channels; labels are planar, one a pixel.
namespace caffeine::ops {

// Planar.
struct Softmax {
  static constexpr const char* name = "softmax";
  Tensor x;
  Tensor y;
  Access access() const { return {{x}, {y}}; }
};
CAFFEINE_DECLARE_KERNEL(Softmax);

struct SoftmaxBackward {
  static constexpr const char* name = "softmax gradient";
  Tensor y;
  Tensor dy;
  Tensor dx;
  Access access() const { return {{y, dy}, {dx}}; }
};
CAFFEINE_DECLARE_KERNEL(SoftmaxBackward);

// The channels that a `totals` tensor is made with. In the first, row 0 sums the scores and row 1
// counts what was not ignored.
inline constexpr int kTotalsChannels = 32;

struct Scoring {
  Tensor x;
  Tensor labels;  // for the sigmoid loss, targets of x's shape
  std::optional<int> ignore_label;
  Tensor totals;
  double divisor = 0;  // 0 for the count
  Tensor status;       // takes a label that is out of range
  int layer = 0;
  float smoothing = 0;  // of the softmax loss's targets
};

struct SoftmaxLoss {
  static constexpr const char* name = "softmax loss";
  Scoring scoring;
  Tensor saved;  // two values a pixel
  Access access() const {
    return {{scoring.x, scoring.labels}, {scoring.totals, scoring.status, saved}};
  }
};
CAFFEINE_DECLARE_KERNEL(SoftmaxLoss);

struct SigmoidLoss {
  static constexpr const char* name = "sigmoid loss";
  Scoring scoring;
  Access access() const { return {{scoring.x, scoring.labels}, {scoring.totals}}; }
};
CAFFEINE_DECLARE_KERNEL(SigmoidLoss);

// With few classes and a fixed divisor, `saved` and the totals may be "none", and this need not
// wait for the loss.
struct LossBackward {
  static constexpr const char* name = "loss gradient";
  static constexpr int kFewClasses = 32;
  bool softmax;
  Scoring scoring;
  Tensor saved;
  Tensor dy;
  Sink dx;
  Access access() const {
    return dx.access({scoring.x, scoring.labels, scoring.totals, saved, dy});
  }
};
CAFFEINE_DECLARE_KERNEL(LossBackward);

struct CountHits {
  static constexpr const char* name = "accuracy";
  Scoring scoring;
  int top_k = 1;
  Tensor hits;          // optional, with class_totals: one value a pixel
  Tensor class_totals;  // as totals, for each class
  Access access() const {
    return {{scoring.x, scoring.labels}, {scoring.totals, scoring.status, hits, class_totals}};
  }
};
CAFFEINE_DECLARE_KERNEL(CountHits);

// y[c] = totals[0][c] / the divisor or totals[1][c], which counts as at least 1.
struct Average {
  static constexpr const char* name = "average";
  Tensor totals;
  double divisor;
  Tensor y;
  Access access() const { return {{totals}, {y}}; }
};
CAFFEINE_DECLARE_KERNEL(Average);

}  // namespace caffeine::ops
