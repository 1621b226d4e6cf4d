#include "ops/lookup.hpp"

#include "ops/kernels/copy.hpp"
#include "ops/kernels/lookup.hpp"

namespace caffeine::ops {
namespace {

void take_rows(Lowering& lowering, const Tensor& table, const Tensor& indices, const Tensor& bias,
               const Tensor& rows) {
  Program& program = lowering.program();
  program.add(TakeRows{table, indices, bias, rows, lowering.status(), program.cursor.layer});
}

void total_rows(Program& program, const Tensor& rows, const Tensor& indices, const Tensor& table) {
  program.add(FillConstant{table});
  program.add(AddRows{rows, indices, table});
}

}  // namespace

void EmbedOp::forward(Lowering& lowering, Operands& operands) {
  take_rows(lowering, operands.params[0].data, operands.inputs[0],
            operands.params.size() > 1 ? operands.params[1].data : Tensor{}, operands.outputs[0]);
}

void EmbedOp::backward(Lowering& lowering, Operands& operands) {
  Program& program = lowering.program();
  const Tensor& indices = operands.inputs[0];
  Parameter& table = operands.params[0];
  const Tensor dy = operands.dy().reshaped({indices.count(), table.data.channels()});
  if (table.wants_gradient) {
    table.gradient.tensor = program.like(table.data);
    total_rows(program, dy, indices, table.gradient.tensor);
  }
  if (operands.params.size() > 1 && operands.params[1].wants_gradient)
    operands.params[1].gradient.tensor = channel_sums(program, dy);
}

void ReindexOp::forward(Lowering& lowering, Operands& operands) {
  take_rows(lowering, operands.inputs[0], operands.inputs[1], {}, operands.outputs[0]);
}

void ReindexOp::backward(Lowering& lowering, Operands& operands) {
  if (operands.input_gradients[0] == nullptr) return;
  Program& program = lowering.program();
  write_plainly(program, operands.input_gradients[0]->sink(), [&](const Tensor& to) {
    total_rows(program, operands.dy(), operands.inputs[1], to);
  });
}

}  // namespace caffeine::ops
