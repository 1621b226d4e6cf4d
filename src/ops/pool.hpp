#pragma once

#include "ops/kernels/lrn.hpp"
#include "ops/normalize.hpp"
#include "ops/window.hpp"

namespace caffeine::ops {

// Unfilled, for a pooling that gives y.
Tensor make_choices(const Program& program, const Tensor& y);

class PoolOp : public Op {
 public:
  // Stochastic pooling draws a cell in training, and gives the expected value in testing.
  enum class Kind { max, average, drawn, expected };

  PoolOp(Kind kind, const Window& rows, const Window& cols, bool gives_positions)
      : kind_(kind), rows_(rows), cols_(cols), gives_positions_(gives_positions) {}
  bool takes_relu() const { return kind_ == Kind::max && !gives_positions_; }
  // Whether every window has a cell inside the image.
  bool windows_meet_image() const;
  std::string name() const override;
  Style style() const override;
  void forward(Lowering& lowering, Operands& operands) override;
  void backward(Lowering& lowering, Operands& operands) override;

  bool relu = false;

 private:
  friend class NormalizedPoolOp;
  friend class PooledConvOp;

  Kind kind_;
  Window rows_;
  Window cols_;
  bool gives_positions_;
  Tensor saved_;
};

// Batch normalisation, perhaps a ReLU, and max pooling. The first two keep or reverse the order of
// a channel's values, so pooling can go first and leave them a fraction of the work.
class NormalizedPoolOp : public Op {
 public:
  NormalizedPoolOp(NormalizeOp normalization, PoolOp pool)
      : normalization_(std::move(normalization)), pool_(std::move(pool)) {}
  std::string name() const override { return normalization_.name() + " + max pool"; }
  Style style() const override { return pool_.style(); }
  bool wants_moments() const override { return true; }
  bool makes_sums() const override { return true; }
  void forward(Lowering& lowering, Operands& operands) override;
  Sink finishing(Lowering& lowering, const Operands& operands, int output) override {
    return normalization_.finishing(lowering, operands, output);
  }
  void backward(Lowering& lowering, Operands& operands) override;

 private:
  NormalizeOp normalization_;
  PoolOp pool_;
  Tensor choices_;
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
