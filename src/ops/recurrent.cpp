#include "ops/recurrent.hpp"

#include "ops/gemm.hpp"
#include "ops/kernels/copy.hpp"

namespace caffeine::ops {
namespace {

Tensor as_rows(const Tensor& tensor, int64_t rows) {
  return tensor.reshaped({rows, tensor.count() / rows});
}

Tensor times_weights(Program& program, const Tensor& x, const Parameter& weights, Tensor y = {}) {
  if (!y) y = program.temporary({x.items(), weights.data.items()}, x.format());
  add_product(program, x, false, weights.data, y, true);
  return y;
}

// The gradients of times_weights(); dx may be null.
void times_weights_backward(Program& program, const Tensor& x, Parameter& weights, const Tensor& dy,
                            Gradient* dx) {
  if (dx != nullptr) {
    write_plainly(program, dx->sink(), [&](const Tensor& to) {
      add_product(program, dy, false, weights.data, to.reshaped(x.shape));
    });
  }
  if (!weights.wants_gradient) return;
  const OffCriticalPath scope(program);
  weights.gradient.tensor = program.like(weights.data);
  add_product(program, dy, true, x, weights.gradient.tensor);
}

void bias_backward(Program& program, Parameter& bias, const Tensor& dy) {
  if (bias.wants_gradient) bias.gradient.tensor = channel_sums(program, dy);
}

}  // namespace

Tensor RecurrentOp::steps(const Tensor& matrix, int64_t first, int64_t count) const {
  if (!matrix) return {};
  Tensor part = matrix;
  part.offset += first * sequences_ * matrix.channels();
  part.shape[0] = count * sequences_;
  return part;
}

void RecurrentOp::forward(Lowering& lowering, Operands& operands) {
  Program& program = lowering.program();
  const std::vector<Tensor>& inputs = operands.inputs;
  const std::vector<Parameter>& params = operands.params;
  const int64_t length = inputs[0].shape[0];
  sequences_ = inputs[0].shape[1];
  const int64_t rows = length * sequences_;
  const Tensor y = as_rows(operands.outputs[0], rows);
  hidden_ = program.temporary({rows + sequences_, y.channels()}, y.format());
  const Tensor memory = lstm_ ? program.like(hidden_) : Tensor{};
  std::vector<Tensor> states{hidden_};
  if (lstm_) states.push_back(memory);
  const auto outside = [&](const std::vector<Tensor>& exposed, size_t state) {
    return as_rows(carried_.empty() ? exposed[exposed.size() - states.size() + state]
                                    : program.data_of(*carried_[state]),
                   sequences_);
  };

  for (size_t i = 0; i < states.size(); ++i) {
    program.add(Copy{outside(inputs, i), {steps(states[i], 0)}});
  }
  const Tensor gates = times_weights(program, as_rows(inputs[0], rows), params[0]);
  const Tensor fixed =
      has_static_ ? times_weights(program, as_rows(inputs[2], sequences_), params[2]) : Tensor{};
  const Tensor recurrent = program.like(steps(gates, 0));
  for (int64_t t = 0; t < length; ++t) {
    times_weights(program, steps(hidden_, t), params[recurrent_weights()], recurrent);
    cells_.push_back({.input = steps(gates, t),
                      .bias = params[1].data,
                      .fixed = fixed,
                      .recurrent = recurrent,
                      .cont = steps(as_rows(inputs[1], rows), t),
                      .c_before = steps(memory, t),
                      .gates = lstm_ && operands.has_backward ? steps(gates, t) : Tensor{},
                      .c = steps(memory, t + 1),
                      .h = steps(hidden_, t + 1)});
    program.add(cells_.back());
  }
  const Tensor all_hidden = steps(hidden_, 1, length);
  if (lstm_) {
    program.add(Copy{all_hidden, {y}});
  } else {
    output_ = {.input = times_weights(program, all_hidden, params[recurrent_weights() + 1]),
               .bias = params.back().data,
               .h = y};
    program.add(output_);
  }
  for (size_t i = 0; i < states.size(); ++i) {
    program.add(Copy{steps(states[i], length), {outside(operands.outputs, i)}});
  }
}

void RecurrentOp::backward(Lowering& lowering, Operands& operands) {
  Program& program = lowering.program();
  std::vector<Parameter>& params = operands.params;
  Parameter& recurrent = params[recurrent_weights()];
  const int64_t length = std::ssize(cells_);
  const int64_t rows = length * sequences_;
  Tensor dh = as_rows(operands.dy(), rows);
  if (!lstm_) {
    const Tensor d_output = program.like(dh);
    program.add(CellBackward{.cell = output_, .dh = dh, .d_input = d_output});
    const Tensor all_hidden = steps(hidden_, 1, length);
    Gradient through_output(program, all_hidden, 1);
    times_weights_backward(program, all_hidden, params[recurrent_weights() + 1], d_output,
                           &through_output);
    bias_backward(program, params.back(), d_output);
    dh = through_output.total();
  }

  const Tensor d_gates = program.temporary({rows, recurrent.data.items()}, dh.format());
  const Tensor d_recurrent = program.like(d_gates);
  const Tensor dh_later = program.like(steps(dh, 0));
  const Tensor dc = lstm_ ? program.like(dh_later) : Tensor{};
  for (int64_t t = length - 1; t >= 0; --t) {
    const bool last = t == length - 1;
    program.add(CellBackward{cells_[t], steps(dh, t), last ? Tensor{} : dh_later,
                             last ? Tensor{} : dc, steps(d_gates, t), steps(d_recurrent, t), dc});
    if (t > 0) add_product(program, steps(d_recurrent, t), false, recurrent.data, dh_later);
  }

  times_weights_backward(program, as_rows(operands.inputs[0], rows), params[0], d_gates,
                         operands.input_gradients[0]);
  bias_backward(program, params[1], d_gates);
  times_weights_backward(program, steps(hidden_, 0, length), recurrent, d_recurrent, nullptr);
  if (!has_static_) return;
  const Tensor d_fixed = as_rows(channel_sums(program, as_rows(d_gates, length)), sequences_);
  times_weights_backward(program, as_rows(operands.inputs[2], sequences_), params[2], d_fixed,
                         operands.input_gradients[2]);
}

void LstmUnitOp::forward(Lowering& lowering, Operands& operands) {
  const int64_t rows = operands.inputs[2].count();
  const Tensor input = as_rows(operands.inputs[1], rows);
  cell_ = {.input = input,
           .cont = operands.inputs[2],
           .c_before = operands.inputs[0],
           .gates = operands.has_backward ? lowering.program().like(input) : Tensor{},
           .c = operands.outputs[0],
           .h = as_rows(operands.outputs[1], rows)};
  lowering.program().add(cell_);
}

void LstmUnitOp::backward(Lowering& lowering, Operands& operands) {
  Program& program = lowering.program();
  const std::array results{program.like(operands.inputs[0]), program.like(operands.inputs[1])};
  program.add(CellBackward{.cell = cell_,
                           .dh = operands.dy(1),
                           .dc = operands.dy(0),
                           .d_input = results[1],
                           .dc_before = results[0]});
  for (size_t i = 0; i < results.size(); ++i) {
    if (operands.input_gradients[i] != nullptr) operands.input_gradients[i]->add(results[i]);
  }
}

}  // namespace caffeine::ops
