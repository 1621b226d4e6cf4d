#include "ops/conv/pooled.hpp"

#include "ops/kernels/pool.hpp"

namespace caffeine::ops {

bool PooledConvOp::fits(const ConvOp& convolution, const PoolOp& pool) {
  const auto halves = [](const Window& axis) {
    return axis.kernel == 2 && axis.stride.value() == 2 && axis.pad == 0;
  };
  return convolution.geometry().kind == ConvOp::Kind::convolution &&
         convolution.style() == Style::convolution && convolution.relu && !convolution.adds &&
         pool.takes_relu() && pool.windows_meet_image() && halves(pool.rows_) && halves(pool.cols_);
}

void PooledConvOp::forward(Lowering& lowering, Operands& operands) {
  const Program& program = lowering.program();
  const Tensor& y = operands.outputs[0];
  convolution_.pooled = y;
  if (operands.has_backward) convolution_.choices = make_choices(program, y);
  inner_ = operands;
  inner_.outputs = {program.temporary(
      {y.items(), y.channels(), pool_.rows_.extent, pool_.cols_.extent}, y.format())};
  convolution_.forward(lowering, inner_);
}

void PooledConvOp::backward(Lowering& lowering, Operands& operands) {
  Program& program = lowering.program();
  Gradient between(program, inner_.outputs[0], 1, convolution_.finishing(lowering, inner_, 0));
  between.drop_gate();
  program.add(
      Unpool{pool_.rows_, pool_.cols_, operands.dy(), convolution_.choices, between.sink()});
  inner_.output_gradients = {&between};
  inner_.input_gradients = operands.input_gradients;
  convolution_.backward(lowering, inner_);
  inner_.output_gradients.clear();
  operands.params = inner_.params;
}

}  // namespace caffeine::ops
