#include "ops/reduce.hpp"

#include "ops/kernels/combine.hpp"

namespace caffeine::ops {
namespace {

// Fills `sums` with one value for each equal share of x, adding up runs and then runs of their
// sums.
void sum_rows(Program& program, RowSums kernel, const Tensor& sums) {
  const int64_t rows = sums.count();
  kernel.x = kernel.x.reshaped({rows, kernel.x.count() / rows});
  while (kernel.x.channels() > RowSums::kRun) {
    kernel.sums =
        program.temporary({rows, ceil_div(kernel.x.channels(), RowSums::kRun)}, {DType::f64});
    program.add(kernel);
    kernel = {kernel.sums};
  }
  kernel.sums = sums;
  program.add(kernel);
}

Tensor row_means(Program& program, int64_t rows, RowSums kernel) {
  Tensor means = program.temporary({rows}, kernel.x.format());
  kernel.factor = static_cast<double>(rows) / static_cast<double>(kernel.x.count());
  sum_rows(program, kernel, means);
  return means;
}

void add_row_sums_backward(Program& program, RowSumsBackward kernel, Gradient* dx) {
  if (dx == nullptr) return;
  write_plainly(program, dx->sink(), [&](const Tensor& to) {
    kernel.dx = to;
    program.add(kernel);
  });
}

double half_mean_factor(const Tensor& tensor) { return 0.5 / static_cast<double>(tensor.items()); }

}  // namespace

void ReductionOp::forward(Lowering& lowering, Operands& operands) {
  sum_rows(lowering.program(), {operands.inputs[0], term_, factor_}, operands.outputs[0]);
}

void ReductionOp::backward(Lowering& lowering, Operands& operands) {
  add_row_sums_backward(
      lowering.program(),
      {term_ == Term::value ? Tensor{} : operands.inputs[0], term_, factor_, operands.dy()},
      operands.input_gradients[0]);
}

void DistanceLossOp::forward(Lowering& lowering, Operands& operands) {
  Program& program = lowering.program();
  const Tensor& a = operands.inputs[0];
  differences_ = program.like(a);
  program.add(Combine{.kind = Combine::Kind::weighted_sum,
                      .a = a,
                      .b = operands.inputs[1].reshaped(a.shape),
                      .to = {differences_},
                      .b_weight = -1});
  if (!margin_)
    return sum_rows(program, {differences_, Term::square, half_mean_factor(a)},
                    operands.outputs[0]);
  squared_distances_ = program.temporary({a.items()}, a.format());
  sum_rows(program, {differences_, Term::square}, squared_distances_);
  const Tensor losses = program.like(squared_distances_);
  program.add(PairLosses{*margin_, squared_distances_, operands.inputs[2], losses});
  sum_rows(program, {losses, Term::value, half_mean_factor(a)}, operands.outputs[0]);
}

void DistanceLossOp::backward(Lowering& lowering, Operands& operands) {
  Program& program = lowering.program();
  Tensor dy = operands.dy();
  if (margin_) {
    dy = program.like(squared_distances_);
    program.add(PairLosses{*margin_, squared_distances_, operands.inputs[2], dy, operands.dy()});
  }
  const double factor = half_mean_factor(differences_);
  for (const int i : {0, 1}) {
    add_row_sums_backward(program, {differences_, Term::square, i == 0 ? factor : -factor, dy},
                          operands.input_gradients[i]);
  }
}

void MvnOp::forward(Lowering& lowering, Operands& operands) {
  Program& program = lowering.program();
  const Tensor& x = operands.inputs[0];
  const Tensor means = row_means(program, rows_, {x});
  if (eps_)
    variances_ = row_means(program, rows_, {.x = x, .term = Term::square, .centers = means});
  program.add(Standardize{x, means, variances_, eps_.value_or(0), operands.outputs[0]});
}

void MvnOp::backward(Lowering& lowering, Operands& operands) {
  if (operands.input_gradients[0] == nullptr) return;
  Program& program = lowering.program();
  const Tensor& dy = operands.dy();
  Standardize kernel{dy, row_means(program, rows_, {dy}), variances_, eps_.value_or(0)};
  if (eps_) {
    kernel.along = operands.outputs[0];
    kernel.amounts = row_means(program, rows_, {.x = dy, .weights = kernel.along});
  }
  write_plainly(program, operands.input_gradients[0]->sink(), [&](const Tensor& to) {
    kernel.y = to;
    program.add(kernel);
  });
}

}  // namespace caffeine::ops
