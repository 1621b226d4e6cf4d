#pragma once

#include <memory>

#include "caffeine/error.hpp"
#include "ops/op.hpp"

namespace caffeine::ops {

// Ends a pass at a Filter that has selected another number of items than its plan was made for.
struct SelectionChanged : Error {
  SelectionChanged(int filter, int64_t selected)
      : Error("a Filter layer selected another number of items than in the pass before"),
        layer(filter),
        count(selected) {}
  int layer;
  int64_t count;
};

// Copies, from each input but the last, the items for which the last is not 0. The host reads that
// selector, so the steps are never captured.
class FilterOp : public Op {
 public:
  explicit FilterOp(int64_t expected) : expected_(expected) {}

  std::string name() const override { return "filter"; }
  Style style() const override { return Style::planar; }
  Need need(int /*input*/) const override { return Need::exact; }
  void forward(Lowering& lowering, Operands& operands) override;
  void backward(Lowering& lowering, Operands& operands) override;

  // Neighbouring selected items.
  struct Run {
    int64_t first;
    int64_t count;
  };

 private:
  int64_t expected_;
  std::shared_ptr<std::vector<Run>> runs_ = std::make_shared<std::vector<Run>>();
};

// Stands in for a layer that has no items to work on: its outputs and gradients are 0.
class IdleOp : public Op {
 public:
  std::string name() const override { return "idle"; }
  Style style() const override { return Style::planar; }
  void forward(Lowering& lowering, Operands& operands) override;
  void backward(Lowering& lowering, Operands& operands) override;
};

}  // namespace caffeine::ops
