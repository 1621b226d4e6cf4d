#pragma once

#include "ops/op.hpp"

// The ops that only move values. Their sizes come from their operands' shapes.
namespace caffeine::ops {

struct ReshapeOp : Op {
  std::string name() const override { return "reshape"; }
  Style style() const override { return Style::reduces; }
  void forward(Lowering& lowering, Operands& operands) override;
  void backward(Lowering& lowering, Operands& operands) override;
};

class PermuteOp : public Op {
 public:
  explicit PermuteOp(std::vector<int> order) : order_(std::move(order)) {}
  std::string name() const override { return "permute"; }
  Style style() const override { return Style::reduces; }
  void forward(Lowering& lowering, Operands& operands) override;
  void backward(Lowering& lowering, Operands& operands) override;

 private:
  std::vector<int> order_;
};

class SliceOp : public Op {
 public:
  SliceOp(int axis, size_t parts) : axis_(axis), parts_(parts) {}
  std::string name() const override { return "slice"; }
  Style style() const override;
  void forward(Lowering& lowering, Operands& operands) override;
  void backward(Lowering& lowering, Operands& operands) override;

 private:
  // Whether a part is no run of channels in any view of the whole.
  bool scattered(const Tensor& whole) const { return whole.channels_last() && axis_ != 1; }

  int axis_;
  size_t parts_;
};

// Input 1 only lends its shape.
class CropOp : public Op {
 public:
  explicit CropOp(const Shape& offsets) : offsets_(offsets) {}
  std::string name() const override { return "crop"; }
  Need need(int input) const override { return input == 0 ? Need::by_style : Need::planar; }
  bool differentiable(int input) const override { return input == 0; }
  void forward(Lowering& lowering, Operands& operands) override;
  void backward(Lowering& lowering, Operands& operands) override;

 private:
  Shape offsets_;  // one for each axis
};

class TileOp : public Op {
 public:
  explicit TileOp(int axis) : axis_(axis) {}
  std::string name() const override { return "tile"; }
  void forward(Lowering& lowering, Operands& operands) override;
  void backward(Lowering& lowering, Operands& operands) override;

 private:
  int axis_;
};

struct SilenceOp : Op {
  std::string name() const override { return "silence"; }
  bool differentiable(int /*input*/) const override { return false; }
  void forward(Lowering& /*lowering*/, Operands& /*operands*/) override {}
  void backward(Lowering& lowering, Operands& operands) override;
};

// Its output is its parameter.
struct ParameterOp : Op {
  std::string name() const override { return "parameter"; }
  Style style() const override { return Style::planar; }
  void forward(Lowering& lowering, Operands& operands) override;
  void backward(Lowering& lowering, Operands& operands) override;
};

}  // namespace caffeine::ops
