#pragma once

#include "ops/op.hpp"

namespace caffeine::ops {

// Several 1x1 convolutions of one input, each with a bias and a ReLU, as one. The outputs must be
// neighbouring slices of one tensor. Parameters: the weights and bias of each in turn.
class SiblingsOp : public Op {
 public:
  std::string name() const override { return "sibling convolutions + bias + ReLU"; }
  Style style() const override { return Style::convolution; }
  bool rectifies() const override { return true; }
  void forward(Lowering& lowering, Operands& operands) override;
  Sink finishing(Lowering& lowering, const Operands& operands, int output) override;
  void backward(Lowering& lowering, Operands& operands) override;

 private:
  // One output's filters within a tensor that holds them all.
  PackedWeights part_of(const Tensor& all, const Operands& operands, size_t output) const;

  std::vector<int64_t> first_filters_;
  Tensor x_;
  Tensor y_;
  Tensor dy_;
  Tensor weights_;
};

}  // namespace caffeine::ops
