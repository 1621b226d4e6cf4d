#pragma once

#include "ops/kernels/covariance.hpp"
#include "ops/normalize.hpp"

namespace caffeine::ops {

// A 1x1 convolution z = W x and the batch normalisation after it, with its sum and ReLU, computed
// without z or its gradient ever reaching memory. That spares six passes over the output for a few
// over the input, so it pays where the convolution widens.
//
// With m pixels of mean u and covariance S, z has mean W u and variance diag(W S W'), so the
// normalisation folds into the weights: y = diag(a) W (x - u) + beta, a = gamma / deviation.
// Backward, with G the sum over pixels of dy (x - u)' and r = diag(W G'):
//
//   slope = -a r / (m deviation^2)
//   dW = diag(a) G + m diag(slope) W S
//   dx = W' diag(a) (dy - mean of dy) + W' diag(slope) W (x - u)
//
// Parameters: the convolution's, then the normalisation's.
class NormalizedPointwiseOp : public Op {
 public:
  NormalizedPointwiseOp(bool has_bias, NormalizeOp after)
      : has_bias_(has_bias), after_(std::move(after)) {}

  // Whether it is faster than the two ops, for an input of this shape.
  static bool pays(const Shape& input, int64_t filters, const Target& target);

  std::string name() const override { return "convolution + " + after_.name() + ", by covariance"; }
  Style style() const override { return Style::convolution; }
  bool wants_sums() const override { return true; }
  void forward(Lowering& lowering, Operands& operands) override;
  Sink finishing(Lowering& lowering, const Operands& operands, int output) override;
  void backward(Lowering& lowering, Operands& operands) override;

 private:
  // The sums over pixels of each channel of `other` times each of x.
  Tensor products_with_input(Program& program, const Tensor& other) const;
  void add_input_gradient(Program& program, const Operands& operands, const Tensor& sloped,
                          Sink dx) const;

  bool has_bias_;
  NormalizeOp after_;
  Tensor x_;
  FilterStatistics filters_;
  Tensor folded_;
  Tensor saved_;
  Tensor mask_;
};

}  // namespace caffeine::ops
