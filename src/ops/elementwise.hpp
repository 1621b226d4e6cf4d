#pragma once

#include "ops/activations.hpp"
#include "ops/op.hpp"

namespace caffeine::ops {

struct ActivationOp : Op {
  Activation function;

  explicit ActivationOp(const Activation& function) : function(function) {}
  bool is_relu() const;
  std::string name() const override;
  void forward(Lowering& lowering, Operands& operands) override;
  void backward(Lowering& lowering, Operands& operands) override;
};

struct PreluOp : Op {
  bool adds = false;  // input 1, afterwards

  std::string name() const override { return adds ? "PReLU + add" : "PReLU"; }
  void forward(Lowering& lowering, Operands& operands) override;
  void backward(Lowering& lowering, Operands& operands) override;
};

class DropoutOp : public Op {
 public:
  explicit DropoutOp(float ratio) : ratio_(ratio) {}
  std::string name() const override { return "dropout"; }
  void forward(Lowering& lowering, Operands& operands) override;
  void backward(Lowering& lowering, Operands& operands) override;

 private:
  float ratio_;
};

// Every output is the input. It also serves to change the format.
struct IdentityOp : Op {
  std::string name() const override { return "copy"; }
  void forward(Lowering& lowering, Operands& operands) override;
  void backward(Lowering& lowering, Operands& operands) override;
};

class EltwiseOp : public Op {
 public:
  enum class Kind { product, sum, maximum };

  EltwiseOp(Kind kind, std::vector<float> weights) : kind_(kind), weights_(std::move(weights)) {}
  bool is_plain_add() const { return kind_ == Kind::sum && weights_ == std::vector<float>{1, 1}; }
  std::string name() const override { return "eltwise"; }
  void forward(Lowering& lowering, Operands& operands) override;
  void backward(Lowering& lowering, Operands& operands) override;

 private:
  Kind kind_;
  std::vector<float> weights_;    // one for each input
  std::vector<Tensor> partials_;  // [i] combines inputs 0 to i
};

class ConcatOp : public Op {
 public:
  explicit ConcatOp(int axis) : axis_(axis) {}
  std::string name() const override { return gates_inputs ? "concat + ReLU gradients" : "concat"; }
  Style style() const override { return axis_ == 1 ? Style::follows : Style::planar; }
  void forward(Lowering& lowering, Operands& operands) override;
  bool makes_moments() const override { return axis_ == 1; }
  bool rectifies() const override { return gates_inputs; }
  Sink finishing(Lowering& lowering, const Operands& operands, int output) override;
  void backward(Lowering& lowering, Operands& operands) override;

  // Each input comes out of a convolution's ReLU and goes nowhere else, so one pass over the joined
  // gradient finishes them all.
  bool gates_inputs = false;

 private:
  int axis_;
};

}  // namespace caffeine::ops
