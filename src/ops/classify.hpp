#pragma once

#include "ops/kernels/losses.hpp"
#include "ops/op.hpp"

namespace caffeine::ops {

// Planar, so that probabilities are never rounded to 16 bits.
class SoftmaxOp : public Op {
 public:
  explicit SoftmaxOp(int axis) : axis_(axis) {}
  std::string name() const override { return "softmax"; }
  Style style() const override { return Style::planar; }
  void forward(Lowering& lowering, Operands& operands) override;
  void backward(Lowering& lowering, Operands& operands) override;

 private:
  int axis_;
};

// Scores input 0 against the labels of input 1. A second output holds a loss's probabilities, or
// the accuracy of each class. An infogain matrix is input 2, unless the rule has it.
class ScoreOp : public Op {
 public:
  enum class Kind { softmax_loss, sigmoid_loss, label_loss, accuracy };
  struct Rule {
    Kind kind;
    int axis = 1;
    std::optional<int> ignore_label;
    double divisor = 0;  // 0 for the number of labels that count
    int top_k = 1;
    bool second_output = false;
    int class_axes = 1;
    float smoothing = 0;
    LabelLossRule::Kind label_loss{};
    const Blob* matrix = nullptr;
  };

  explicit ScoreOp(const Rule& rule) : rule_(rule) {}
  std::string name() const override;
  Style style() const override;
  Need need(int input) const override { return input == 1 ? Need::exact : Need::by_style; }
  bool differentiable(int input) const override;
  void forward(Lowering& lowering, Operands& operands) override;
  void backward(Lowering& lowering, Operands& operands) override;

 private:
  Tensor view(const Tensor& tensor) const {
    return tensor.around(rule_.axis, rule_.axis + rule_.class_axes);
  }
  LabelLossRule label_loss(Program& program, const Operands& operands) const;

  Rule rule_;
  Scoring scoring_;
  Tensor saved_;
};

// The best scores along a run of axes. With both results, each item has its indices and then its
// values.
class ArgMaxOp : public Op {
 public:
  enum class Result { indices, values, both };

  ArgMaxOp(int first_axis, int end_axis, Result result)
      : first_axis_(first_axis), end_axis_(end_axis), result_(result) {}
  std::string name() const override { return "argmax"; }
  Style style() const override { return Style::planar; }
  bool differentiable(int /*input*/) const override { return false; }
  void forward(Lowering& lowering, Operands& operands) override;
  void backward(Lowering& /*lowering*/, Operands& /*operands*/) override {}

 private:
  int first_axis_;
  int end_axis_;
  Result result_;
};

}  // namespace caffeine::ops
