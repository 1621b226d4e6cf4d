#pragma once

#include <optional>

#include "ops/conv/convolution.hpp"
#include "ops/cuda/depthwise/normalized.hpp"

namespace caffeine::ops {

// x -> batch normalisation -> depthwise convolution -> z -> batch normalisation -> y, where the
// first normalisation is optional and each may end in a ReLU. The convolution's input and the
// gradient of z never reach memory, and one kernel makes both of the convolution's gradients.
//
// Parameters: the first normalisation's, the convolution's, the second's.
class NormalizedDepthwiseOp : public Op {
 public:
  NormalizedDepthwiseOp(std::optional<NormalizeOp> before, size_t parameters_before,
                        ConvOp::Geometry geometry, NormalizeOp after)
      : before_(std::move(before)),
        first_own_(parameters_before),
        geometry_(std::move(geometry)),
        after_(std::move(after)) {}

  // `largest` is the most elements that a tensor holding x or z may have.
  static bool takes(const ConvOp& convolution, int64_t largest, const Target& target);

  std::string name() const override;
  Style style() const override { return Style::convolution; }
  bool wants_moments() const override { return before_.has_value(); }
  bool makes_sums() const override { return true; }
  void forward(Lowering& lowering, Operands& operands) override;
  Sink finishing(Lowering& lowering, const Operands& operands, int output) override;
  void backward(Lowering& lowering, Operands& operands) override;

 private:
  size_t first_after() const { return first_own_ + (geometry_.bias ? 2 : 1); }
  ConvTask task(ConvPass pass, const Sink& sink) const;
  void convolve(Lowering& lowering, const Operands& operands, const Sink& z);
  void add_backward_kernel(Program& program, NormalizeBackward output, Sink dx, bool gated);
  void backward_to_input(Program& program, const NormalizeBackward& output, const Sink& dx);
  void backward_through_before(Lowering& lowering, const Operands& operands,
                               const NormalizeBackward& output);

  std::optional<NormalizeOp> before_;
  size_t first_own_;
  ConvOp::Geometry geometry_;
  NormalizeOp after_;
  Operands before_operands_;
  Operands after_operands_;
  depthwise::Activation activation_;
  Tensor x_;
  Tensor z_;
  std::optional<Gradient> z_gradient_;  // only so that after_ asks for it
  Tensor weights_;
  Tensor weights_gradient_;
};

}  // namespace caffeine::ops
