#pragma once

#include "net/model.hpp"
#include "ops/op.hpp"

namespace caffeine::graph {

// A layer that the plan knows nothing about. It gets plain Blobs, runs between captured segments,
// and adds to its parameters' diffs itself.
class CustomOp : public ops::Op {
 public:
  CustomOp(Layer& layer, const Model::Entry& entry) : layer_(layer), entry_(entry) {}

  std::string name() const override { return "custom " + layer_.type(); }
  Style style() const override { return Style::planar; }
  Need need(int /*input*/) const override { return Need::exact; }
  void forward(ops::Lowering& lowering, ops::Operands& operands) override;
  void backward(ops::Lowering& lowering, ops::Operands& operands) override;

 private:
  Layer& layer_;
  const Model::Entry& entry_;
};

}  // namespace caffeine::graph
