#pragma once

#include "ops/kernels/classify.hpp"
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

// Scores input 0 against the labels of input 1. A second output holds the softmax loss's
// probabilities, or the accuracy of each class.
class ScoreOp : public Op {
 public:
  enum class Kind { softmax_loss, sigmoid_loss, accuracy };
  struct Rule {
    Kind kind;
    int axis = 1;
    std::optional<int> ignore_label;
    double divisor = 0;  // 0 for the number of labels that count
    int top_k = 1;
    bool second_output = false;
  };

  explicit ScoreOp(const Rule& rule) : rule_(rule) {}
  std::string name() const override;
  Style style() const override;
  Need need(int input) const override { return input == 1 ? Need::exact : Need::by_style; }
  bool differentiable(int input) const override;
  void forward(Lowering& lowering, Operands& operands) override;
  void backward(Lowering& lowering, Operands& operands) override;

 private:
  Tensor view(const Tensor& tensor) const { return tensor.around(rule_.axis, rule_.axis + 1); }

  Rule rule_;
  Scoring scoring_;
  Tensor saved_;
};

}  // namespace caffeine::ops
