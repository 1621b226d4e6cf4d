#pragma once

#include "ops/kernels/im2col.hpp"
#include "ops/op.hpp"

namespace caffeine::ops {

// Lays out the patches that a convolution would read.
class PatchesOp : public Op {
 public:
  // `window` needs no tensors.
  PatchesOp(int axis, const Patches& window) : axis_(axis), window_(window) {}
  std::string name() const override { return "im2col"; }
  Style style() const override { return Style::planar; }
  void forward(Lowering& lowering, Operands& operands) override;
  void backward(Lowering& lowering, Operands& operands) override;

 private:
  Patches between(const Tensor& image, const Tensor& matrix) const;

  int axis_;
  Patches window_;
};

}  // namespace caffeine::ops
