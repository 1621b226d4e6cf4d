#pragma once

#include "ops/pool.hpp"

namespace caffeine::ops {

// Pools one input several times, and joins the flattened results.
class PyramidOp : public Op {
 public:
  void add_level(PoolOp::Kind kind, const Window& rows, const Window& cols) {
    levels_.push_back({PoolOp(kind, rows, cols, false), rows.outputs, cols.outputs});
  }
  std::string name() const override { return "pyramid pool"; }
  Style style() const override;
  void forward(Lowering& lowering, Operands& operands) override;
  void backward(Lowering& lowering, Operands& operands) override;

 private:
  struct Level {
    PoolOp pool;
    int height;
    int width;
    Operands operands;
  };
  std::vector<Level> levels_;
};

}  // namespace caffeine::ops
