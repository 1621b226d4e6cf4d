#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>

#include "caffeine/layer.hpp"

namespace caffeine {

// One derivative, as Backward gave it and as finite differences of Forward did.
struct GradientElement {
  std::string blob;  // "bottom 0" or "parameter 1"
  int64_t index = -1;
  int top = -1;  // the element that was differentiated; -1 for a weighted sum of all tops
  int64_t top_index = -1;
  double analytic = 0;
  double numeric = 0;
  double error = 0;   // |analytic - numeric| / max(|analytic|, |numeric|, 1); infinite for a NaN
  std::string cause;  // of a failure, where the numbers show it
};

struct GradientReport {
  int64_t checked = 0;
  int64_t failed = 0;
  GradientElement worst;

  bool passed() const { return checked > 0 && failed == 0; }
  std::string to_string() const;
};

std::ostream& operator<<(std::ostream& stream, const GradientReport& report);

// Compares a layer's Backward with central differences of its Forward, and so also checks that it
// adds to the parameters' diffs and overwrites the bottoms'. It leaves out what AllowForceBackward,
// top_has_gradient, learns and param_propagate_down rule out. Every Forward draws the same random
// numbers. The bottoms' and parameters' data end as they began.
class GradientChecker {
 public:
  // Elements x with | |x| - kink | <= kink_range are left out.
  GradientChecker(double step, double threshold, uint64_t seed = 1701, double kink = 0,
                  double kink_range = -1)
      : step_(step), threshold_(threshold), seed_(seed), kink_(kink), kink_range_(kink_range) {}

  // What layers are set up with. An unset seed becomes the checker's.
  GradientChecker& set_execution(const Execution& execution);
  // Checks at most this many elements of each blob: its first, its last and random others.
  GradientChecker& set_samples(int64_t samples);

  // These three set the layer up. `check_bottom` is one bottom, -1 for all or -2 for none; the
  // parameters are always checked.

  // Differentiates a randomly weighted sum of the tops.
  GradientReport CheckGradient(Layer* layer, const Blobs& bottom, const Blobs& top,
                               int check_bottom = -1) const;
  // Differentiates each element of each top.
  GradientReport CheckGradientExhaustive(Layer* layer, const Blobs& bottom, const Blobs& top,
                                         int check_bottom = -1) const;
  // As exhaustive, and element i of a top may depend on element i of the bottoms alone.
  GradientReport CheckGradientEltwise(Layer* layer, const Blobs& bottom, const Blobs& top) const;

  enum class Mode { sum, exhaustive, eltwise };
  // For a layer that is already set up, perhaps with parameters of the caller's choosing.
  GradientReport Check(Mode mode, Layer* layer, const Blobs& bottom, const Blobs& top,
                       int check_bottom = -1) const;

 private:
  GradientReport SetUpAndCheck(Mode mode, Layer* layer, const Blobs& bottom, const Blobs& top,
                               int check_bottom) const;

  double step_;
  double threshold_;
  uint64_t seed_;
  double kink_;
  double kink_range_;
  int64_t samples_ = INT64_MAX;
  Execution execution_;
};

}  // namespace caffeine
