#pragma once

#include "ops/op.hpp"

namespace caffeine::ops {

// Input 0 holds indices into parameter 0. Parameter 1, if there is one, is a bias.
struct EmbedOp : Op {
  std::string name() const override { return "embed"; }
  Style style() const override { return Style::planar; }
  Need need(int /*input*/) const override { return Need::exact; }
  bool differentiable(int /*input*/) const override { return false; }
  void forward(Lowering& lowering, Operands& operands) override;
  void backward(Lowering& lowering, Operands& operands) override;
};

// Input 1 holds indices into the items of input 0.
struct ReindexOp : Op {
  std::string name() const override { return "reindex"; }
  Style style() const override { return Style::planar; }
  Need need(int input) const override { return input == 1 ? Need::exact : Need::by_style; }
  bool differentiable(int input) const override { return input == 0; }
  void forward(Lowering& lowering, Operands& operands) override;
  void backward(Lowering& lowering, Operands& operands) override;
};

}  // namespace caffeine::ops
