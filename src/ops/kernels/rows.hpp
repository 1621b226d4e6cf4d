#pragma once

#include "ops/kernels/declare.hpp"

// Sums along the rows of dense planar matrices, and what is made from them. They use no atomic
// additions, so every run gives the same bits.
namespace caffeine::ops {

enum class Term { value, magnitude, square };

// sums[r][j] = factor * the sum of term(x - centers[r]) * weights over the j-th run of row r.
struct RowSums {
  static constexpr const char* name = "row sums";
  static constexpr int64_t kRun = 1024;
  Tensor x;
  Term term = Term::value;
  double factor = 1;
  Tensor centers;  // optional
  Tensor weights;  // optional, like x
  Tensor sums;     // f32 or f64, whatever x is
  Access access() const { return {{x, centers, weights}, {sums}}; }
};
CAFFEINE_DECLARE_KERNEL(RowSums);

// dx = factor * dy[r] * term'(x)
struct RowSumsBackward {
  static constexpr const char* name = "row sums gradient";
  Tensor x;  // may be "none" for Term::value
  Term term;
  double factor;
  Tensor dy;
  Tensor dx;
  Access access() const { return {{x, dy}, {dx}}; }
};
CAFFEINE_DECLARE_KERNEL(RowSumsBackward);

// With s the root of variances[r]: y = (x - means[r]) / (s + eps) - along * amounts[r] / s.
struct Standardize {
  static constexpr const char* name = "standardize";
  Tensor x;
  Tensor means;
  Tensor variances;  // if "none", nothing is divided
  double eps;
  Tensor y;
  Tensor along;  // optional, like x
  Tensor amounts;
  Access access() const { return {{x, means, variances, along, amounts}, {y}}; }
};
CAFFEINE_DECLARE_KERNEL(Standardize);

struct Margin {
  float size;
  bool of_squares;  // it bounds the squared distance
};

// The contrastive loss of each pair; or, given dy, its gradient by the squared distance.
struct PairLosses {
  static constexpr const char* name = "pair losses";
  Margin margin;
  Tensor squared_distances;
  Tensor alike;
  Tensor results;
  Tensor dy;
  Access access() const { return {{squared_distances, alike, dy}, {results}}; }
};
CAFFEINE_DECLARE_KERNEL(PairLosses);

}  // namespace caffeine::ops
