#pragma once

#include <span>

#include "ops/op.hpp"

namespace caffeine::ops {

// Which parts of a ChannelMap there are. Their parameters come in this order: BatchNorm's three
// blobs, gamma, beta.
struct MapParts {
  enum class Statistics { none, batch, stored };

  Statistics statistics = Statistics::none;
  float eps = 0;
  float fraction = 0;  // of the running statistics that a batch keeps
  bool gamma = false;
  bool beta = false;

  bool empty() const { return statistics == Statistics::none && !gamma && !beta; }
  // Appends a later map, if the two still fit the formula.
  bool absorb(const MapParts& next);
  ChannelMap bind(std::span<const Parameter> params) const;
  std::string name() const;
};

// The moments of an input: those that its producer made, or else by a pass over it.
Tensor moments_of(Program& program, const Operands& operands, size_t input);

// BatchNorm, Scale and Bias, then optionally the sum with input 1 and a ReLU.
class NormalizeOp : public Op {
 public:
  // Where input 1 goes.
  enum class Second { none, gamma, beta, addend };

  MapParts parts;
  Second second = Second::none;
  bool relu = false;
  // The axes that count as the channels.
  int first_axis = 1;
  int end_axis = 2;

  bool per_channel() const { return first_axis == 1 && end_axis == 2; }
  std::string name() const override;
  Style style() const override { return per_channel() ? Style::follows : Style::planar; }
  Need need(int input) const override {
    return input == 1 && second != Second::addend ? Need::planar : Need::by_style;
  }
  bool wants_moments() const override { return parts.statistics == MapParts::Statistics::batch; }
  bool makes_sums() const override { return per_channel(); }
  void forward(Lowering& lowering, Operands& operands) override;
  Sink finishing(Lowering& lowering, const Operands& operands, int output) override;
  void backward(Lowering& lowering, Operands& operands) override;

  // For an op that does these kernels' work in kernels of its own: all but adding them.
  // With `picked`, the statistics are input 0's, but only those of its values are normalised.
  Normalize prepare_forward(Lowering& lowering, Operands& operands, const Tensor& picked = {});
  void backward_with(Lowering& lowering, Operands& operands,
                     const std::function<void(const NormalizeBackward&)>& add);

 private:
  Tensor view(const Tensor& tensor) const { return tensor.around(first_axis, end_axis); }
  Sink reductions(Program& program, const Operands& operands);
  bool wants_gamma_gradient(const Operands& operands) const;
  bool wants_beta_gradient(const Operands& operands) const;

  ChannelMap map_;
  Tensor picked_;
  Tensor mask_;
  Tensor saved_;
  Tensor sums_;
};

}  // namespace caffeine::ops
