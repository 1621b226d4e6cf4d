#pragma once

#include "ops/kernels/lrn.hpp"
#include "ops/op.hpp"
#include "ops/window.hpp"

namespace caffeine::ops {

class PoolOp : public Op {
 public:
  // Stochastic pooling draws a cell in training, and gives the expected value in testing.
  enum class Kind { max, average, drawn, expected };

  PoolOp(Kind kind, const Window& rows, const Window& cols, bool gives_positions)
      : kind_(kind), rows_(rows), cols_(cols), gives_positions_(gives_positions) {}
  bool takes_relu() const { return kind_ == Kind::max && !gives_positions_; }
  std::string name() const override;
  Style style() const override;
  void forward(Lowering& lowering, Operands& operands) override;
  void backward(Lowering& lowering, Operands& operands) override;

  bool relu = false;

 private:
  Kind kind_;
  Window rows_;
  Window cols_;
  bool gives_positions_;
  Tensor saved_;
};

class LrnOp : public Op {
 public:
  explicit LrnOp(const LrnRule& rule) : rule_(rule) {}
  std::string name() const override { return "LRN"; }
  Style style() const override;
  void forward(Lowering& lowering, Operands& operands) override;
  void backward(Lowering& lowering, Operands& operands) override;

 private:
  LrnRule rule_;
  Tensor bases_;
};

}  // namespace caffeine::ops
