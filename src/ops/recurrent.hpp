#pragma once

#include "ops/kernels/cell.hpp"
#include "ops/op.hpp"

namespace caffeine::ops {

// An LSTM or RNN over T steps of N sequences: one product for the inputs of all steps, then a
// product and a cell kernel for each.
//
//   inputs       x, cont, [static], [first states]
//   outputs      y, [last states]
//   parameters   Wx, b, [Ws], Wh, and for an RNN Wo, bo
class RecurrentOp : public Op {
 public:
  // `carried` holds h, and for an LSTM c, from pass to pass; if it is empty they are operands.
  RecurrentOp(bool lstm, bool has_static, std::vector<Blob*> carried)
      : lstm_(lstm), has_static_(has_static), carried_(std::move(carried)) {}

  std::string name() const override { return lstm_ ? "LSTM" : "RNN"; }
  Style style() const override { return Style::planar; }
  bool differentiable(int input) const override {
    return input == 0 || (has_static_ && input == 2);
  }
  void forward(Lowering& lowering, Operands& operands) override;
  void backward(Lowering& lowering, Operands& operands) override;

 private:
  // The rows of some steps, of a matrix with a row for each step and sequence.
  Tensor steps(const Tensor& matrix, int64_t first, int64_t count = 1) const;
  int recurrent_weights() const { return has_static_ ? 3 : 2; }

  bool lstm_;
  bool has_static_;
  std::vector<Blob*> carried_;
  int64_t sequences_ = 0;
  Tensor hidden_;  // before the first step and after each
  std::vector<Cell> cells_;
  Cell output_;  // an RNN's
};

// One step of an LSTM: c and h from the c before, the gates and cont.
class LstmUnitOp : public Op {
 public:
  std::string name() const override { return "LSTM unit"; }
  Style style() const override { return Style::planar; }
  bool differentiable(int input) const override { return input != 2; }
  void forward(Lowering& lowering, Operands& operands) override;
  void backward(Lowering& lowering, Operands& operands) override;

 private:
  Cell cell_;
};

}  // namespace caffeine::ops
