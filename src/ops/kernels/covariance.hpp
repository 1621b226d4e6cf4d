#pragma once

#include "ops/kernels/declare.hpp"

// The small steps of NormalizedPointwiseOp, whose header has the algebra. Matrices are planar f32;
// the packed ones are a convolution's weights.
namespace caffeine::ops {

// The means and covariances of `samples` pixels, from their sums and the sums of their products.
struct Covariance {
  static constexpr const char* name = "covariance";
  Tensor sums;
  Tensor products;  // packed
  int64_t samples;
  Tensor means;
  Tensor covariance;
  Access access() const { return {{sums, products}, {means, covariance}}; }
};
CAFFEINE_DECLARE_KERNEL(Covariance);

// What both directions know of the filters.
struct FilterStatistics {
  Tensor weights;
  Tensor spread;  // weights x covariance
  Tensor means;   // of the input
  Tensor gamma;   // optional
};

// Takes each filter's mean and variance, and folds the normalisation into packed weights and a
// bias.
struct FoldStatistics {
  static constexpr const char* name = "fold statistics";
  FilterStatistics filters;
  Tensor bias;  // the convolution's own; optional
  Tensor beta;  // optional
  float eps;
  Tensor folded;
  Tensor folded_bias;
  Tensor saved;  // as Normalize leaves it
  Access access() const {
    return {{filters.weights, filters.spread, filters.means, filters.gamma, bias, beta},
            {folded, folded_bias, saved}};
  }
};
CAFFEINE_DECLARE_KERNEL(FoldStatistics);

// The gradients of the weights and gamma. A row of `sloped` is a filter times its slope, and then
// the filter's scale times the mean of its dy, so that one product gives all the feedback.
struct UnfoldGradients {
  static constexpr const char* name = "unfold gradients";
  static constexpr int kExtraColumns = 4;  // one, and three to keep rows aligned
  FilterStatistics filters;
  Tensor saved;
  Tensor products;  // packed: the sums of dy times x
  Tensor dy_sums;
  int64_t samples;
  Tensor weights_gradient;
  Tensor gamma_gradient;
  Tensor sloped;
  Access access() const {
    return {
        {filters.weights, filters.spread, filters.means, filters.gamma, saved, products, dy_sums},
        {weights_gradient, gamma_gradient, sloped}};
  }
};
CAFFEINE_DECLARE_KERNEL(UnfoldGradients);

// Packs the matrix by which x enters its own gradient, with the bias that makes that sum to 0.
struct PackFeedback {
  static constexpr const char* name = "pack feedback";
  Tensor feedback;
  Tensor means;
  Tensor packed;
  Tensor bias;
  Access access() const { return {{feedback, means}, {packed, bias}}; }
};
CAFFEINE_DECLARE_KERNEL(PackFeedback);

}  // namespace caffeine::ops
