#include "ops/pool.hpp"

#include "ops/kernels/pool.hpp"

namespace caffeine::ops {

Tensor make_choices(const Program& program, const Tensor& y) {
  return program.temporary(y.shape, {y.channels_last() ? DType::u8 : DType::i32, y.layout});
}

bool PoolOp::windows_meet_image() const {
  return rows_.origin(rows_.outputs - 1) < rows_.extent &&
         cols_.origin(cols_.outputs - 1) < cols_.extent;
}

std::string PoolOp::name() const {
  if (kind_ == Kind::max) return relu ? "max pool + ReLU" : "max pool";
  return kind_ == Kind::average ? "average pool" : "stochastic pool";
}

Op::Style PoolOp::style() const {
  const bool packs = takes_relu() && int64_t{rows_.kernel} * cols_.kernel <= kMostPackedWindowCells;
  return packs || kind_ == Kind::average ? Style::follows : Style::planar;
}

void PoolOp::forward(Lowering& lowering, Operands& operands) {
  Program& program = lowering.program();
  const Tensor& x = operands.inputs[0];
  const Tensor& y = operands.outputs[0];
  switch (kind_) {
    case Kind::max:
      if (operands.has_backward) saved_ = make_choices(program, y);
      // After a ReLU a maximum of 0 passes no gradient on, which the choices can say at no cost.
      return program.add(MaxPool{rows_, cols_, x, y, saved_,
                                 gives_positions_ ? operands.outputs[1] : Tensor{},
                                 relu || (operands.input_rectified && takes_relu())});
    case Kind::average: return program.add(AveragePool{rows_, cols_, x, y});
    case Kind::drawn:
      saved_ = make_choices(program, y);
      return program.add(
          StochasticPool{rows_, cols_, x, y, lowering.random(), program.cursor.layer, saved_});
    case Kind::expected:
      saved_ = program.like(y);
      return program.add(
          StochasticPool{.rows = rows_, .cols = cols_, .x = x, .y = y, .weights = saved_});
  }
}

void PoolOp::backward(Lowering& lowering, Operands& operands) {
  Gradient* dx = operands.input_gradients[0];
  if (dx == nullptr) return;
  Program& program = lowering.program();
  if (kind_ == Kind::average) {
    program.add(AveragePoolBackward{rows_, cols_, operands.dy(), dx->sink()});
  } else if (kind_ == Kind::expected) {
    program.add(ExpectedPoolBackward{rows_, cols_, operands.inputs[0], operands.outputs[0], saved_,
                                     operands.dy(), dx->sink()});
  } else {
    if (operands.input_rectified && takes_relu() && dx->only_gated()) dx->drop_gate();
    program.add(Unpool{rows_, cols_, operands.dy(), saved_, dx->sink()});
  }
}

void NormalizedPoolOp::forward(Lowering& lowering, Operands& operands) {
  Program& program = lowering.program();
  const Tensor picked = program.like(operands.outputs[0]);
  choices_ = make_choices(program, picked);
  const Normalize normalize = normalization_.prepare_forward(lowering, operands, picked);
  program.add(MaxPool{.rows = pool_.rows_,
                      .cols = pool_.cols_,
                      .x = operands.inputs[0],
                      .y = picked,
                      .choices = choices_,
                      .directions = normalize.map.gamma});
  program.add(normalize);
}

void NormalizedPoolOp::backward(Lowering& lowering, Operands& operands) {
  Program& program = lowering.program();
  normalization_.backward_with(lowering, operands, [&](NormalizeBackward kernel) {
    if (!kernel.dx) return program.add(kernel);
    const auto unpool = [&](const Sink& to) {
      kernel.dx = to;
      program.add(Unpool{pool_.rows_, pool_.cols_, operands.dy(), choices_, to, kernel});
    };
    const Sink dx = kernel.dx;
    dx.only_sums() ? unpool(dx)
                   : write_plainly(program, dx, [&](const Tensor& to) { unpool({to}); });
  });
}

Op::Style LrnOp::style() const {
  return rule_.across_channels && rule_.radius <= LrnRule::kPackedRadius && rule_.k > 0
             ? Style::follows
             : Style::planar;
}

void LrnOp::forward(Lowering& lowering, Operands& operands) {
  const Tensor& x = operands.inputs[0];
  if (!x.channels_last()) bases_ = lowering.program().like(x);
  lowering.program().add(Lrn{rule_, x, operands.outputs[0], bases_});
}

void LrnOp::backward(Lowering& lowering, Operands& operands) {
  Gradient* dx = operands.input_gradients[0];
  if (dx == nullptr) return;
  lowering.program().add(LrnBackward{rule_, operands.inputs[0], bases_, operands.dy(), dx->sink()});
}

}  // namespace caffeine::ops
