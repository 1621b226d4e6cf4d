#include "ops/routing.hpp"

#include "ops/elementwise.hpp"
#include "ops/kernels/copy.hpp"
#include "ops/kernels/rearrange.hpp"

namespace caffeine::ops {
namespace {

// The gradient of each scattered part takes a pass over the whole.
constexpr size_t kMostScatteredParts = 4;

// Only a layer on its own is asked for the gradient of an input that has no effect.
void give_zero_gradient(Program& program, const Operands& operands, size_t input) {
  if (operands.input_gradients[input] == nullptr) return;
  write_plainly(program, operands.input_gradients[input]->sink(),
                [&](const Tensor& to) { program.add(FillConstant{to}); });
}

}  // namespace

void ReshapeOp::forward(Lowering& lowering, Operands& operands) {
  const Tensor& x = operands.inputs[0];
  lowering.program().add(Copy{x, {operands.outputs[0].reshaped(x.shape)}});
}

void ReshapeOp::backward(Lowering& /*lowering*/, Operands& operands) {
  if (Gradient* dx = operands.input_gradients[0])
    dx->add(operands.dy().reshaped(operands.inputs[0].shape));
}

void PermuteOp::forward(Lowering& lowering, Operands& operands) {
  lowering.program().add(Rearrange{operands.inputs[0], {operands.outputs[0]}, order_});
}

void PermuteOp::backward(Lowering& lowering, Operands& operands) {
  if (operands.input_gradients[0] == nullptr) return;
  std::vector<int> inverse(order_.size());
  for (int i = 0; i < std::ssize(order_); ++i) inverse[order_[i]] = i;
  lowering.program().add(Rearrange{operands.dy(), operands.input_gradients[0]->sink(), inverse});
}

Op::Style SliceOp::style() const {
  return axis_ == 1 || parts_ <= kMostScatteredParts ? Style::follows : Style::planar;
}

void SliceOp::forward(Lowering& lowering, Operands& operands) {
  const Tensor& x = operands.inputs[0];
  Shape first(x.shape.size(), 0);
  for (const Tensor& part : operands.outputs) {
    if (scattered(x)) {
      lowering.program().add(Rearrange{.from = x, .to = {part}, .shifts = first});
    } else {
      lowering.program().add(Copy{x.around(axis_, axis_ + 1).slice(first[axis_], part.shape[axis_]),
                                  {part.around(axis_, axis_ + 1)}});
    }
    first[axis_] += part.shape[axis_];
  }
}

void SliceOp::backward(Lowering& lowering, Operands& operands) {
  if (operands.input_gradients[0] == nullptr) return;
  Program& program = lowering.program();
  const Tensor& x = operands.inputs[0];
  const Sink dx = operands.input_gradients[0]->sink();
  if (!scattered(x)) {
    return write_plainly(program, dx, [&](const Tensor& to) {
      Operands joined{.outputs = {to}};
      for (const Gradient* dy : operands.output_gradients) joined.inputs.push_back(dy->total());
      ConcatOp(axis_).forward(lowering, joined);
    });
  }
  Shape shifts(x.shape.size(), 0);
  Tensor earlier = dx.addend;
  for (const Gradient* dy : operands.output_gradients) {
    Sink to = dy == operands.output_gradients.back() ? dx : Sink{program.like(x)};
    to.addend = std::exchange(earlier, to.tensor);
    program.add(Rearrange{.from = dy->total(), .to = to, .shifts = shifts});
    shifts[axis_] -= dy->total().shape[axis_];
  }
}

void CropOp::forward(Lowering& lowering, Operands& operands) {
  lowering.program().add(
      Rearrange{.from = operands.inputs[0], .to = {operands.outputs[0]}, .shifts = offsets_});
}

void CropOp::backward(Lowering& lowering, Operands& operands) {
  give_zero_gradient(lowering.program(), operands, 1);
  if (operands.input_gradients[0] == nullptr) return;
  Shape back = offsets_;
  for (int64_t& shift : back) shift = -shift;
  lowering.program().add(
      Rearrange{.from = operands.dy(), .to = operands.input_gradients[0]->sink(), .shifts = back});
}

void TileOp::forward(Lowering& lowering, Operands& operands) {
  lowering.program().add(
      Rearrange{.from = operands.inputs[0], .to = {operands.outputs[0]}, .repeated_axis = axis_});
}

void TileOp::backward(Lowering& lowering, Operands& operands) {
  if (Gradient* dx = operands.input_gradients[0]) {
    lowering.program().add(
        Rearrange{.from = operands.dy(), .to = dx->sink(), .repeated_axis = axis_});
  }
}

void SilenceOp::backward(Lowering& lowering, Operands& operands) {
  for (size_t i = 0; i < operands.inputs.size(); ++i)
    give_zero_gradient(lowering.program(), operands, i);
}

void ParameterOp::forward(Lowering& lowering, Operands& operands) {
  lowering.program().add(Copy{operands.params[0].data, {operands.outputs[0]}});
}

void ParameterOp::backward(Lowering& /*lowering*/, Operands& operands) {
  operands.params[0].gradient.tensor = operands.dy();
}

}  // namespace caffeine::ops
