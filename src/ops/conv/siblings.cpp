#include "ops/conv/siblings.hpp"

#include <algorithm>

#include "ops/conv/choose.hpp"

namespace caffeine::ops {

PackedWeights SiblingsOp::part_of(const Tensor& all, const Operands& operands,
                                  size_t output) const {
  Tensor part = all;
  part.offset = first_filters_[output] * all.channels();
  part.shape[0] = operands.outputs[output].channels();
  if (all.shape.size() == 1) return {part};
  return {part, Packing::channels_last({part.shape[0], x_.channels()}, x_.lanes())};
}

void SiblingsOp::forward(Lowering& lowering, Operands& operands) {
  Program& program = lowering.program();
  y_ = operands.outputs[0];
  y_.shape[1] = 0;
  for (const Tensor& output : operands.outputs) {
    first_filters_.push_back(y_.channels());
    y_.shape[1] += output.channels();
  }
  x_ = converted(program, operands.inputs[0], y_.format());
  weights_ = make_tensor({y_.channels(), x_.lanes(), 1, 1}, y_.format());
  const Tensor bias = make_tensor({y_.channels()}, {y_.type});
  for (size_t i = 0; i < operands.outputs.size(); ++i) {
    lowering.working_copy(operands.params[2 * i], part_of(weights_, operands, i));
    lowering.working_copy(operands.params[2 * i + 1], part_of(bias, operands, i));
  }
  weights_.buffer->constant = bias.buffer->constant = std::ranges::all_of(
      operands.params, [](const Parameter& each) { return each.data.buffer->constant; });
  add_pointwise(program, ConvPass::forward, x_, weights_,
                {.tensor = y_, .bias = bias, .relu = true});
}

Sink SiblingsOp::finishing(Lowering& lowering, const Operands& operands, int output) {
  if (output == 0) dy_ = lowering.program().like(y_);
  const Tensor& y = operands.outputs[output];
  return {.tensor = dy_.slice(first_filters_[output], y.channels()),
          .gate = y,
          .sums = make_sums(lowering.program(), 1, y.channels())};
}

void SiblingsOp::backward(Lowering& lowering, Operands& operands) {
  Program& program = lowering.program();
  if (Gradient* dx = operands.input_gradients[0]) {
    write_as(program, x_.format(), dx->sink(),
             [&](const Sink& to) { add_pointwise(program, ConvPass::data, dy_, weights_, to); });
  }
  if (std::ranges::none_of(operands.params, &Parameter::wants_gradient)) return;
  const OffCriticalPath scope(program);
  const Tensor gradient = program.like(weights_);
  add_convolution(program, pointwise_task(ConvPass::weights, x_, gradient, dy_));
  for (size_t i = 0; i < operands.outputs.size(); ++i) {
    operands.params[2 * i].gradient = part_of(gradient, operands, i);
    operands.params[2 * i + 1].gradient = {operands.output_gradients[i]->sums()};
  }
}

}  // namespace caffeine::ops
