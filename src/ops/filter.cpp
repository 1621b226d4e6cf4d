#include "ops/filter.hpp"

#include "ops/kernels/copy.hpp"

namespace caffeine::ops {
namespace {

using Runs = std::vector<FilterOp::Run>;

template <class R>
Runs read_runs(const Stream& stream, const Tensor& selector) {
  std::vector<R> values(selector.count());
  stream.copy(values.data(), selector.data(), selector.bytes());
  stream.synchronize();
  Runs runs;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (values[i] == 0) continue;
    if (i == 0 || values[i - 1] == 0) runs.push_back({i, 0});
    ++runs.back().count;
  }
  return runs;
}

// Calls copy(the offset among all items, that among the selected ones, the length), all in bytes.
template <class Action>
void for_runs(const Runs& runs, const Tensor& all, Action copy) {
  const size_t item = all.bytes() / all.items();
  size_t done = 0;
  for (const auto& [first, count] : runs) {
    copy(first * item, done, count * item);
    done += count * item;
  }
}

Tensor zeros_like(Program& program, const Tensor& tensor) {
  Tensor zeros = program.like(tensor);
  program.add(FillConstant{zeros});
  return zeros;
}

}  // namespace

void FilterOp::forward(Lowering& lowering, Operands& operands) {
  Program& program = lowering.program();
  const auto run = [inputs = operands.inputs, outputs = operands.outputs, runs = runs_,
                    expected = expected_, layer = program.cursor.layer](const Stream& stream) {
    const Tensor& selector = inputs.back();
    *runs = selector.type == DType::f64 ? read_runs<double>(stream, selector)
                                        : read_runs<float>(stream, selector);
    int64_t selected = 0;
    for (const Run& each : *runs) selected += each.count;
    if (selected != expected) throw SelectionChanged(layer, selected);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (selected == 0) stream.fill_zero(outputs[i].mutable_data(), outputs[i].bytes());
      for_runs(*runs, inputs[i], [&](size_t from, size_t to, size_t bytes) {
        stream.copy(outputs[i].mutable_data<char>() + to, inputs[i].data<char>() + from, bytes);
      });
    }
  };
  program.add(
      {.name = name(), .access = {operands.inputs, operands.outputs}, .run = run, .on_host = true});
}

void FilterOp::backward(Lowering& lowering, Operands& operands) {
  Program& program = lowering.program();
  for (int i = 0; i < std::ssize(operands.inputs); ++i) {
    if (operands.input_gradients[i] == nullptr) continue;
    const Tensor dx = zeros_like(program, operands.inputs[i]);
    if (i < std::ssize(operands.outputs)) {  // the selector acts as a step function
      const Tensor& dy = operands.dy(i);
      const auto run = [dx, dy, runs = runs_](const Stream& stream) {
        for_runs(*runs, dx, [&](size_t to, size_t from, size_t bytes) {
          stream.copy(dx.mutable_data<char>() + to, dy.data<char>() + from, bytes);
        });
      };
      program.add({.name = "filter gradient", .access = {{dy}, {dx}}, .run = run, .on_host = true});
    }
    operands.input_gradients[i]->add(dx);
  }
}

void IdleOp::forward(Lowering& lowering, Operands& operands) {
  for (const Tensor& output : operands.outputs) lowering.program().add(FillConstant{output});
}

void IdleOp::backward(Lowering& lowering, Operands& operands) {
  Program& program = lowering.program();
  for (size_t i = 0; i < operands.inputs.size(); ++i) {
    if (Gradient* dx = operands.input_gradients[i])
      dx->add(zeros_like(program, operands.inputs[i]));
  }
  for (Parameter& param : operands.params) {
    if (param.wants_gradient) param.gradient.tensor = zeros_like(program, param.data);
  }
}

}  // namespace caffeine::ops
