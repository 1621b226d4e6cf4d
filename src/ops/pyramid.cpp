#include "ops/pyramid.hpp"

#include <algorithm>

#include "ops/kernels/copy.hpp"

namespace caffeine::ops {

Op::Style PyramidOp::style() const {
  const auto packs = [](const Level& level) { return level.pool.style() == Style::follows; };
  return std::ranges::all_of(levels_, packs) ? Style::reduces : Style::planar;
}

void PyramidOp::forward(Lowering& lowering, Operands& operands) {
  Program& program = lowering.program();
  const Tensor& x = operands.inputs[0];
  const Tensor& y = operands.outputs[0];
  int64_t first = 0;
  for (Level& level : levels_) {
    const Tensor pooled =
        program.temporary({x.items(), x.channels(), level.height, level.width}, x.format());
    level.operands = {.inputs = {x}, .outputs = {pooled}, .has_backward = operands.has_backward};
    level.pool.forward(lowering, level.operands);
    const Tensor flat = converted(program, pooled, y.format()).around(1, 4);
    program.add(Copy{flat, {y.slice(first, flat.channels())}});
    first += flat.channels();
  }
}

void PyramidOp::backward(Lowering& lowering, Operands& operands) {
  if (operands.input_gradients[0] == nullptr) return;
  Program& program = lowering.program();
  Gradient dx(program, operands.inputs[0], static_cast<int>(levels_.size()));
  int64_t first = 0;
  for (Level& level : levels_) {
    Operands own = level.operands;
    const Tensor dense = program.temporary(own.outputs[0].shape, operands.dy().format());
    const Tensor flat = dense.around(1, 4);
    program.add(Copy{operands.dy().slice(first, flat.channels()), {flat}});
    first += flat.channels();
    Gradient dy(program, own.outputs[0], 1);
    dy.add(dense);
    own.output_gradients = {&dy};
    own.input_gradients = {&dx};
    level.pool.backward(lowering, own);
  }
  operands.input_gradients[0]->add(dx.total());
}

}  // namespace caffeine::ops
