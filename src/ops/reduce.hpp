#pragma once

#include <optional>

#include "ops/kernels/rows.hpp"
#include "ops/op.hpp"

// The ops that are built on sums over trailing axes.
namespace caffeine::ops {

// Each output is a factor times the sum of a term over its share of the input.
class ReductionOp : public Op {
 public:
  ReductionOp(Term term, double factor) : term_(term), factor_(factor) {}
  std::string name() const override { return "reduction"; }
  Style style() const override { return Style::planar; }
  void forward(Lowering& lowering, Operands& operands) override;
  void backward(Lowering& lowering, Operands& operands) override;

 private:
  Term term_;
  double factor_;
};

// Half the mean over items of the squared distance between inputs 0 and 1. With a margin it is the
// contrastive loss, and input 2 says which pairs are alike.
class DistanceLossOp : public Op {
 public:
  explicit DistanceLossOp(std::optional<Margin> margin) : margin_(margin) {}
  std::string name() const override { return margin_ ? "contrastive loss" : "Euclidean loss"; }
  Style style() const override { return Style::planar; }
  Need need(int input) const override { return input == 2 ? Need::exact : Need::by_style; }
  bool differentiable(int input) const override { return input < 2; }
  void forward(Lowering& lowering, Operands& operands) override;
  void backward(Lowering& lowering, Operands& operands) override;

 private:
  std::optional<Margin> margin_;
  Tensor differences_;
  Tensor squared_distances_;
};

// Gives each of `rows` equal shares of the input mean 0 and, with an eps, deviation 1.
class MvnOp : public Op {
 public:
  MvnOp(int64_t rows, std::optional<double> eps) : rows_(rows), eps_(eps) {}
  std::string name() const override { return "MVN"; }
  Style style() const override { return Style::planar; }
  void forward(Lowering& lowering, Operands& operands) override;
  void backward(Lowering& lowering, Operands& operands) override;

 private:
  int64_t rows_;
  std::optional<double> eps_;
  Tensor variances_;
};

}  // namespace caffeine::ops
