#pragma once

#include "ops/conv/convolution.hpp"
#include "ops/pool.hpp"

namespace caffeine::ops {

// A convolution, a ReLU and max pooling that halves the image. The choices say all that the
// backward pass needs of the convolution's result, so a kernel need not store that.
class PooledConvOp : public Op {
 public:
  static bool fits(const ConvOp& convolution, const PoolOp& pool);

  PooledConvOp(ConvOp convolution, PoolOp pool)
      : convolution_(std::move(convolution)), pool_(std::move(pool)) {}
  std::string name() const override { return convolution_.name() + " + max pool"; }
  Style style() const override { return Style::convolution; }
  void forward(Lowering& lowering, Operands& operands) override;
  void backward(Lowering& lowering, Operands& operands) override;

 private:
  ConvOp convolution_;
  PoolOp pool_;
  Operands inner_;  // the convolution's
};

}  // namespace caffeine::ops
